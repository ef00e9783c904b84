#include "exec/cuda/stream.h"

#include <bit>

#include "exec/cuda/launches.h"

namespace meshwright::cuda {

void Stream::enqueue(const kernels::Launch& kernel, const float* condition) {
  condition_ = condition;
  kernel(*this);
}

void Stream::run(const kernels::Body& body, std::int64_t tasks, std::int64_t /*task_size*/) {
  check(launch(body, tasks, {get(), condition_}), "launching a kernel");
}

void Stream::multiply(const kernels::Matmul& product) {
  if (condition_ != nullptr) return check(launch(product, {get(), condition_}), "launching a matrix product");
  if (!blas_) blas_.emplace(get());
  blas_->multiply(product);
}

float* Stream::workspace(std::int64_t floats) {
  return static_cast<float*>(workspace_.at_least(floats * size_of(DType::kFloat32)));
}

// It is first asked once the plan has its memory. A power of two is what Scratch would allocate anyway.
std::int64_t Stream::workspace_bytes() {
  if (workspace_bytes_ == 0) {
    std::size_t free_bytes = 0, total_bytes = 0;
    check(cudaMemGetInfo(&free_bytes, &total_bytes), "asking for the free memory");
    workspace_bytes_ = static_cast<std::int64_t>(std::bit_floor(std::min(total_bytes / 16, free_bytes / 4)));
  }
  return workspace_bytes_;
}

void Stream::share(std::int64_t items, std::int64_t /*item_size*/, const Share& work) { work(*this, 0, items); }

}  // namespace meshwright::cuda
