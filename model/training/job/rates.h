#pragma once

#include <span>
#include <string_view>

#include "model/base/field.h"

namespace meshwright {

/// The speeds of a framework's host code and of its own communication kernels. The defaults add nothing.
struct FrameworkRates {
  /// Host time on a Xeon 8480C to issue a kernel, and a collective or exchange within a layer.
  double op_issue_s = 0, collective_issue_s = 0;
  /// The same for an MoE layer's forward and backward passes: its router, each dispatcher, and what `moe.overlap` adds.
  double router_issue_s = 0;
  double alltoall_issue_s = 0, deepep_issue_s = 0, hybridep_issue_s = 0;
  double overlap_issue_s = 0;
  /// The same for each further expert of a grouped matmul.
  double expert_issue_s = 0;
  /// What the all-to-all dispatcher adds for each of the layer's experts, whose tokens it splits, sorts and joins.
  double sort_issue_s = 0;
  /// Releases fuse ever more of an MoE layer. For each year of their age, that time and the element-wise traffic of a
  /// model with experts grow by these shares.
  double sort_aging = 0, traffic_aging = 0;
  /// How long the device idles while the host reads an MoE layer's token counts and resumes launching.
  double count_wait_s = 0;
  /// The share of a link's speed for sends that the dispatch kernels of DeepEP and HybridEP reach, on NVLink
  /// and on the network.
  double dispatch_efficiency = 1, dispatch_nic_efficiency = 1;
  /// Multiprocessors that communication takes from the kernels beside it: tensor parallelism's from pipelined matmuls,
  /// a ring's from attention, and under `moe.overlap` the dispatcher's from all.
  double tensor_multiprocessors = 0, ring_multiprocessors = 0, dispatch_multiprocessors = 0;
  /// Memory traffic of quantising, over that of one kernel; and Framework::elementwise_traffic under torch.compile.
  double quantize_traffic = 1;
  double compiled_traffic = 1;
  /// Of a calibrated profile: the relative errors that nine in ten of its runs stayed within when left out of the fit.
  /// Above 0, they set the ranges of an answer.
  double time_error = 0, memory_error = 0;
};

/// The month of the newest runs behind the profiles, which stands for a release that is not given.
inline constexpr std::int32_t kNewestRelease = 2026 * 12 + 7;
/// How long before it that release was, up to the two years that those runs span.
double years_old(std::int32_t release);

/// A key of a profile.
struct RateKey {
  std::string_view key;
  double FrameworkRates::*member;
  bool seconds = false;
  double least = 0, most = 60;
};
std::span<const RateKey> rate_keys();

/// `base`, with those keys that the profile gives.
FrameworkRates read_rates(const Field& profile, FrameworkRates base);

}  // namespace meshwright
