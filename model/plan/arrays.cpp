#include "model/plan/arrays.h"

#include "model/base/field.h"
#include "model/base/limits.h"

namespace meshwright {

std::optional<NamedArray> array_holding(const Plan& plan, const Program& program, const Binding& binding) {
  const Buffer& buffer = program.buffers[binding.at.buffer];
  const Field inner = Field(plan.facts["arrays"], "arrays")[buffer.name];
  if (!inner) return std::nullopt;
  NamedArray array{buffer.name.substr(buffer.name.find(':') + 1), {buffer.bytes / size_of(binding.dtype)}};
  for (const Field& size : inner.items()) {
    array.shape.push_back(size.integer(1, limits::kTensorBytes));
    array.shape.front() /= array.shape.back();
  }
  return array;
}

}  // namespace meshwright
