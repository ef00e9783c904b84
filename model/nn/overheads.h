#pragma once

#include <cstdint>

namespace meshwright::nn {

/// The host's time to issue each kind of work. It is 0 for what a CUDA graph replays.
struct HostCosts {
  double op_s = 0;
  double collective_s = 0;
  /// These two are for an MoE layer's forward and backward passes together.
  double router_s = 0;
  double dispatch_s = 0;
  /// An op on the experts' rows, and each further expert that it launches a kernel for.
  double expert_op_s = 0;
  double expert_s = 0;

  bool operator==(const HostCosts&) const = default;
};

/// What a framework's costs come to for one job on one cluster.
struct Overheads {
  /// The nodes that the job takes from each NVLink domain, and their ranks.
  std::int32_t segment_nodes = 1;
  std::int64_t domain_ranks = 1;

  /// These multiply the time of every kernel, of fused attention, of a quantised matmul that is stated as one in fp8,
  /// and of a matmul that shares the multiprocessors with its own collective.
  double kernel_slowdown = 1;
  double attention_slowdown = 1;
  double quantized_slowdown = 1;
  double overlap_slowdown = 1;
  /// fp8 matmuls take only one layout, so a weight's transpose is kept as well.
  bool transposes_fp8 = false;
  /// Bytes that quantising moves for each element, and whether every pass quantises the weights too.
  double quantize_traffic = 3;
  bool quantizes_weights = false;

  HostCosts in_blocks, outside_blocks;
  /// Host time for a block, whatever its ops.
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

  bool operator==(const Overheads&) const = default;
};

}  // namespace meshwright::nn
