#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/base/field.h"

namespace meshwright {

enum class Generation : std::uint8_t { kOther, kAmpere, kAda, kHopper, kBlackwell };
std::string_view name_of(Generation generation);

/// What sets a device's kernel rates beyond its peaks and its three main efficiencies. The defaults change nothing.
struct DeviceTuning {
  Generation generation = Generation::kOther;
  /// Shares of their own peak that matmuls reach under each recipe, over the share that bf16 matmuls reach of theirs.
  double fp8 = 1, blockwise = 1, mxfp8 = 1, nvfp4 = 1;
  /// The same for fused attention in fp8, against attention in bf16.
  double fp8_attention = 1;
  /// Of fused attention's time at a head width of 128, the share that narrower heads do not save: the softmax.
  double softmax_share = 0.2;
  /// The rate of heads wider than that over theirs, where their tiles no longer fit on the chip; 0 if they do.
  double wide_attention = 0;
  /// What each further launch of a grouped matmul adds: its own first and last waves, which the next cannot fill.
  double group_s = 0;
  /// The share of its time that a very short matmul saves, by ending before the power limit has pulled the clock down.
  double burst = 0;
  /// Under a power cap, tensor cores take this many times as long.
  double power_slowdown = 1;
  /// The month of the first libraries for it, and the share by which their kernels were slower than mature ones.
  std::int32_t introduced = 0;
  double early_slowdown = 0;
  /// The time that its host's CPU takes to run a framework's code, over a Xeon 8480C's.
  double host_slowdown = 1;

  /// What kernel times are multiplied by under software of that month.
  double slowdown_in(std::int32_t release) const;
};

/// `device` is a cluster's key of that name.
DeviceTuning read_tuning(const Field& device);

/// The figures that a custom GPU did not give, and took from a preset's.
struct Borrowed {
  std::string preset;
  std::vector<std::string> keys;
};
/// `description` is a Cluster's. No keys for a preset's own GPU.
Borrowed borrowed_figures(const Value& description);

}  // namespace meshwright
