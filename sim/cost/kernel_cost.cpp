#include "sim/cost/kernel_cost.h"

#include <algorithm>

namespace meshwright {
namespace {

const Device& processor(const Cluster& cluster, Space space) {
  return space == Space::kDevice ? cluster.device : cluster.host;
}

double memory_seconds(const Device& device, double bytes) {
  return bytes / (device.memory_bandwidth * device.memory_efficiency);
}

double arithmetic_seconds(const Device& device, const Work& work) {
  // Only matmuls and attention reach the tensor cores.
  if (work.kind == Work::Kind::kMemory) return work.flops / device.fp32_flops;
  const double efficiency = work.kind == Work::Kind::kMatmul ? device.matmul_efficiency : device.attention_efficiency;
  return work.flops / (device.peak_flops(work.dtype) * efficiency);
}

}  // namespace

double kernel_seconds(const Cluster& cluster, const Work& work, Space space) {
  if (work.seconds) return *work.seconds;
  const Device& device = processor(cluster, space);
  return device.kernel_s + std::max(arithmetic_seconds(device, work), memory_seconds(device, work.bytes));
}

double copy_seconds(const Cluster& cluster, const Copy& copy, Space space) {
  const std::int64_t read = (copy.fill ? 0 : size_of(copy.from_dtype)) + (copy.combine ? size_of(copy.to_dtype) : 0);
  double elements = 0;
  for (const Move& move : copy.moves) elements += static_cast<double>(move.elements());
  const Device& device = processor(cluster, space);
  return device.kernel_s + memory_seconds(device, elements * static_cast<double>(read + size_of(copy.to_dtype)));
}

}  // namespace meshwright
