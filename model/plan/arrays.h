#pragma once

#include <optional>
#include <string>

#include "model/plan/plan.h"

namespace meshwright {

/// A buffer that its owner knows as one array, though it holds parts of several tensors, or padding.
struct NamedArray {
  std::string name;
  Shape shape;
};

/// The fact `arrays` maps the name of each such buffer, "side:array", to the array's dims after the first.
std::optional<NamedArray> array_holding(const Plan& plan, const Program& program, const Binding& binding);

}  // namespace meshwright
