#pragma once

#include "exec/backend.h"

namespace meshwright::cuda {

/// Throws, with the cause, if there is none that can be used.
int device_count();
MwDeviceProperties device_properties(int device);
/// CUDA can tell only from inside a context. Unless `in_use`, that is dropped again, as it holds much memory.
MwDeviceStatus device_status(int device, bool in_use);

}  // namespace meshwright::cuda
