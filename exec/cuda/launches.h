#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "exec/cuda/boxes.h"
#include "exec/kernels/device.h"

/// Our kernels. Each launch returns CUDA's verdict, and does nothing on the GPU if its condition is zero by then.
namespace meshwright::cuda {

struct Queue {
  cudaStream_t stream;
  const float* condition = nullptr;
};

/// CUDA loads a kernel at its first launch, and may wait for all running ones to do so, NCCL's included.
cudaError_t load_kernels();

cudaError_t launch(const MoveBoxes& body, Queue queue);
cudaError_t launch(const ComputeBoxes& body, Queue queue);
/// A warp a task.
cudaError_t launch(const kernels::Body& body, std::int64_t tasks, Queue queue);
/// Slow, and only for a product that has a condition, which cuBLAS cannot test.
cudaError_t launch(const kernels::Matmul& product, Queue queue);
/// It ends early once `cancelled`, in pinned memory, is set.
cudaError_t launch_delay(std::int64_t nanoseconds, const volatile int* cancelled, cudaStream_t stream);

}  // namespace meshwright::cuda
