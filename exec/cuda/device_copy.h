#pragma once

#include <functional>

#include "exec/backend.h"
#include "exec/cuda/memory.h"

namespace meshwright::cuda {

using Enqueue = std::function<void(cudaStream_t)>;

/// Prepares a copy of which at least one side is on the GPU: as one kernel launch, or for the copy engines.
Enqueue prepare_device_copy(const MwCopy& copy, Memory& memory);

/// Between any device or pinned memory. It does nothing if the two are the same.
void copy_bytes(void* to, const void* from, std::int64_t bytes, cudaStream_t stream);

}  // namespace meshwright::cuda
