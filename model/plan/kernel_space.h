#pragma once

#include "model/plan/plan.h"

namespace meshwright {

/// Where a kernel runs, for the simulator and the executor alike: on the host if it has operands and all are there.
inline Space kernel_space(const Program& program, const Kernel& kernel) {
  Space space = Space::kDevice;
  for (const Operand& operand : kernel.operands) {
    if (operand.at.buffer == kNone) continue;
    space = program.buffers[operand.at.buffer].space;
    if (space == Space::kDevice) break;
  }
  return space;
}

}  // namespace meshwright
