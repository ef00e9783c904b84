#include "sim/cost/kernel_cost.h"

#include <algorithm>

#include "model/cluster/tuning.h"

namespace meshwright {
namespace {

constexpr double kTile = 128;
/// A row of attention's tiles also pays for its diagonal, and for loading and storing, as if its keys were this many
/// tiles longer.
constexpr double kEdgeTiles = 3;
/// A matmul of this length keeps half of DeviceTuning::burst. On B200, rates fall between 0.2 and 1 ms.
constexpr double kBurstS = 5e-4;

const Device& processor(const Cluster& cluster, Space space) {
  return space == Space::kDevice ? cluster.device : cluster.host;
}

double memory_seconds(const Device& device, double bytes) {
  return bytes / (device.memory_bandwidth * device.memory_efficiency);
}

/// Tiles run in waves of one a multiprocessor, and on average half of the last wave is empty. Libraries pick among many
/// tile sizes, so the average is nearer the truth than any one size's steps.
double wave_factor(const Device& device, double tiles) { return 1 + (device.multiprocessors - 1) / (2 * tiles); }

double tiles_along(std::int64_t size) { return std::max(1.0, static_cast<double>(size) / kTile); }

double tensor_core_seconds(const Device& device, const Work& work, double efficiency) {
  return work.flops * work.slowdown * device.tuning->power_slowdown / (device.peak_flops(work.dtype) * efficiency);
}

/// A tile's result is written after its arithmetic, not beside it. This is what makes shallow products slow.
double matmul_seconds(const Device& device, const Work& work) {
  const double sustained_s = tensor_core_seconds(device, work, device.matmul_efficiency);
  const double at_full_speed = sustained_s * (1 - device.tuning->burst / (1 + sustained_s / kBurstS));
  if (work.m == 0 || work.n == 0 || device.multiprocessors == 1) return at_full_speed;
  const double tiles = static_cast<double>(work.batch) * tiles_along(work.m) * tiles_along(work.n);
  const double factor_elements = work.flops / 2 * (1 / static_cast<double>(work.m) + 1 / static_cast<double>(work.n));
  const double result_bytes = std::max(0.0, work.bytes - factor_elements * static_cast<double>(size_of(work.dtype)));
  return at_full_speed * wave_factor(device, tiles) + memory_seconds(device, result_bytes);
}

/// The softmax costs the same at any head width, and the tiles on the diagonal are computed whole though half masked.
double attention_seconds(const Device& device, const Work& work) {
  const double at_full_speed = tensor_core_seconds(device, work, device.attention_efficiency);
  if (work.n == 0 || work.k == 0 || device.multiprocessors == 1) return at_full_speed;
  const DeviceTuning& tuning = *device.tuning;
  const auto width = static_cast<double>(work.k);
  const double softmax = width > kTile && tuning.wide_attention > 0 ? 1 / tuning.wide_attention
                                                                    : 1 + tuning.softmax_share * (kTile / width - 1);
  // Under a window or packed documents, a row is as long as the keys that its queries see.
  const double rows = static_cast<double>(work.batch) * static_cast<double>(std::max<std::int64_t>(work.m, 1));
  const double keys = std::min(static_cast<double>(work.n), std::max(kTile, work.flops / (2 * width * rows)));
  const double edges = 1 + kEdgeTiles * kTile / keys;
  return at_full_speed * softmax * edges * wave_factor(device, static_cast<double>(work.batch) * tiles_along(work.m));
}

double arithmetic_seconds(const Device& device, const Work& work) {
  // Only matmuls and attention reach the tensor cores.
  if (work.kind == Work::Kind::kMemory) return work.flops / device.fp32_flops;
  return work.kind == Work::Kind::kMatmul ? matmul_seconds(device, work) : attention_seconds(device, work);
}

}  // namespace

double kernel_seconds(const Cluster& cluster, const Work& work, Space space) {
  if (work.seconds) return *work.seconds;
  const Device& device = processor(cluster, space);
  const bool grouped = work.kind == Work::Kind::kMatmul && work.batch > 1;
  const double starts_s =
      device.kernel_s + std::max(work.launches - 1, 0) * (grouped ? device.tuning->group_s : device.kernel_s);
  const double traffic = work.bytes * (work.kind == Work::Kind::kMemory ? work.slowdown : 1);
  return starts_s + std::max(arithmetic_seconds(device, work), memory_seconds(device, traffic));
}

double copy_seconds(const Cluster& cluster, const Copy& copy, Space space) {
  const std::int64_t read = (copy.fill ? 0 : size_of(copy.from_dtype)) + (copy.combine ? size_of(copy.to_dtype) : 0);
  double elements = 0;
  for (const Move& move : copy.moves) elements += static_cast<double>(move.elements());
  const Device& device = processor(cluster, space);
  return device.kernel_s + memory_seconds(device, elements * static_cast<double>(read + size_of(copy.to_dtype)));
}

}  // namespace meshwright
