#pragma once

#include <optional>

#include "exec/cuda/blas.h"
#include "exec/cuda/memory.h"
#include "exec/kernels/catalogue.h"
#include "exec/kernels/device.h"

namespace meshwright::cuda {

/// A CUDA stream, with the cuBLAS handle and the workspace that its training kernels share.
class Stream : private kernels::Device {
 public:
  explicit Stream(Memory& memory) : workspace_(memory) {}

  cudaStream_t get() const { return stream_.get(); }
  void enqueue(const kernels::Launch& kernel, const float* condition);

 private:
  void run(const kernels::Body& body, std::int64_t tasks, std::int64_t task_size) override;
  void multiply(const kernels::Matmul& product) override;
  float* workspace(std::int64_t floats) override;
  std::int64_t workspace_bytes() override;
  void share(std::int64_t items, std::int64_t item_size, const Share& work) override;

  Scratch workspace_;
  std::int64_t workspace_bytes_ = 0;
  OwnedStream stream_ = new_stream();
  std::optional<Blas> blas_;
  const float* condition_ = nullptr;  // of the kernel being enqueued
};

}  // namespace meshwright::cuda
