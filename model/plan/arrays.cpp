#include "model/plan/arrays.h"

#include <algorithm>

namespace meshwright {

std::optional<NamedArray> array_holding(const Plan& plan, const Program& program, const Binding& binding) {
  const Buffer& buffer = program.buffers[binding.at.buffer];
  const auto found = std::ranges::find(plan.arrays, buffer.name, &BufferArray::buffer);
  if (found == plan.arrays.end()) return std::nullopt;
  NamedArray array{buffer.name.substr(buffer.name.find(':') + 1), {buffer.bytes / size_of(binding.dtype)}};
  for (const std::int64_t size : found->inner_shape) {
    array.shape.push_back(size);
    array.shape.front() /= std::max<std::int64_t>(size, 1);
  }
  return array;
}

}  // namespace meshwright
