#pragma once

#include <optional>
#include <string>

#include "model/plan/plan.h"

namespace meshwright {

struct NamedArray {
  std::string name;
  Shape shape;
};

/// The one of Plan::arrays that the binding's buffer is, if it is any.
std::optional<NamedArray> array_holding(const Plan& plan, const Program& program, const Binding& binding);

}  // namespace meshwright
