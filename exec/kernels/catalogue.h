#pragma once

#include <functional>
#include <string_view>

#include "exec/backend.h"

namespace meshwright {

namespace kernels {
class Device;
using Launch = std::function<void(Device&)>;

/// Checks a kernel of model/plan/kernels.h against its operands, and turns it into bodies and matrix products
/// for any device. It throws std::invalid_argument, naming the kernel. The caller tests the kernel's condition.
Launch prepare(const MwKernel& kernel);
}  // namespace kernels

bool has_kernel(std::string_view name);

}  // namespace meshwright
