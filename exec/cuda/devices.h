#pragma once

#include "exec/backend.h"

/// The GPUs as the runtime sees them. With MESHWRIGHT_RANKS_PER_GPU=N, each counts as N devices with a share of its
/// memory, so that several ranks can be tried on one.
namespace meshwright::cuda {

int ranks_per_gpu();
/// Throws, with the cause, if there is none that can be used.
int device_count();
/// CUDA's number for the device.
int gpu_of(int device);
MwDeviceProperties device_properties(int device);
/// CUDA can tell only from inside a context. Unless `in_use`, that is dropped again, as it holds much memory.
MwDeviceStatus device_status(int device, bool in_use);

}  // namespace meshwright::cuda
