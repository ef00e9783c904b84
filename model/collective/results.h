#pragma once

#include <cstdint>

#include "model/base/record.h"
#include "model/collective/collective_job.h"
#include "model/plan/trace.h"

/// A collective job's `results`: a row a size, in the same form whether simulated, executed or imported.
namespace meshwright {

/// One size of a collective job.
struct CollectiveResult {
  /// A log may not say which op it timed, or on how many ranks. Then there is no bus bandwidth either.
  std::optional<std::string> op;
  std::int64_t bytes = 0;
  double time_s = 0;
  /// In bytes per second.
  double algbw = 0;
  std::optional<double> busbw;
  std::optional<double> predicted_time_s;  // beside a measured time
  /// These two are the prediction's.
  std::string algorithm;
  std::string limit;

  bool operator==(const CollectiveResult&) const = default;

  static void fields(auto& self, auto&& f) {
    f("op", self.op, kOrNull);
    f("bytes", self.bytes);
    f("time_s", self.time_s);
    f("algbw", self.algbw);
    f("busbw", self.busbw, kOrNull);
    f("predicted_time_s", self.predicted_time_s);
    f("algorithm", self.algorithm, kIfAny);
    f("limit", self.limit, kIfAny);
  }
};

CollectiveResult result_row(CollectiveOp op, Rank ranks, std::int64_t bytes, double seconds);

/// The rows of a collective job's plan that ran. Like nccl-tests, each takes the mean over ranks.
std::vector<CollectiveResult> measured_results(const Plan& plan, const Trace& trace);

}  // namespace meshwright
