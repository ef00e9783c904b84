#pragma once

#include "model/base/record.h"
#include "model/cluster/cluster.h"

namespace meshwright {

/// One size of a collective job, predicted or measured.
struct CollectiveResult {
  std::string op;
  std::int64_t bytes = 0;
  double time_s = 0;
  /// In bytes per second.
  double algbw = 0;
  double busbw = 0;
  std::optional<double> predicted_time_s;  // beside a measured time
  std::string algorithm;
  std::string limit;

  static void fields(auto& self, auto&& f) {
    f("op", self.op);
    f("bytes", self.bytes);
    f("time_s", self.time_s);
    f("algbw", self.algbw);
    f("busbw", self.busbw);
    f("predicted_time_s", self.predicted_time_s);
    f("algorithm", self.algorithm);
    f("limit", self.limit);
  }
};

/// Of a prediction or of a real run.
struct CollectiveFigures {
  /// A prediction for one size has these of its row too.
  std::optional<double> algbw, busbw;
  std::optional<std::string> algorithm, limit;
  std::vector<CollectiveResult> results;

  static void fields(auto& self, auto&& f) {
    f("algbw", self.algbw);
    f("busbw", self.busbw);
    f("algorithm", self.algorithm);
    f("limit", self.limit);
    f("results", self.results);
  }
};

/// The measured `results` of a collective job, each with its predicted_time_s, algorithm and limit on the cluster.
/// Rows of no bytes are left out.
Value beside_predictions(const Value& job, const Value& results, const Cluster& cluster);

}  // namespace meshwright
