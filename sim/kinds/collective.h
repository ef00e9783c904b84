#pragma once

#include "model/base/record.h"
#include "model/cluster/cluster.h"
#include "model/collective/results.h"

namespace meshwright {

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
std::vector<CollectiveResult> beside_predictions(const Value& job, const std::vector<CollectiveResult>& results,
                                                 const Cluster& cluster);

}  // namespace meshwright
