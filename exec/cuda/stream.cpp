#include "exec/cuda/stream.h"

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

void Stream::share(std::int64_t items, std::int64_t /*item_size*/, const Share& work) { work(*this, 0, items); }

}  // namespace meshwright::cuda
