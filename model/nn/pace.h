#pragma once

#include <cstdint>

namespace meshwright::nn {

/// What a framework's costs come to for one job on one cluster.
struct Pace {
  /// The nodes that the job takes from each NVLink domain, and their ranks.
  std::int32_t segment_nodes = 1;
  std::int64_t domain_ranks = 1;
  /// These two multiply the time of fused attention, and of every kernel.
  double attention_slowdown = 1;
  double straggling = 1;
  /// Host time to issue one block.
  double forward_issue_s = 0;
  double backward_issue_s = 0;
  /// The part of their sum that comes from Framework::pipelined_tensor_issue_s.
  double spread_issue_s = 0;
  /// For each tensor-parallel collective, and for each of its bytes.
  double tensor_latency_s = 0;
  double tensor_delay_s = 0;
  /// As in FrameworkRates, on this cluster's hosts.
  double count_wait_s = 0;
  double dispatch_efficiency = 1;
  /// Before Blackwell, fp8 matmuls take one layout alone, so the backward pass needs the weights transposed.
  bool transposes_fp8 = true;
};

}  // namespace meshwright::nn
