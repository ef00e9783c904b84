#pragma once

#include <cublas_v2.h>

#include <memory>

#include "exec/kernels/device.h"

namespace meshwright::cuda {

/// A cuBLAS handle for one stream. The library is loaded with the first handle: it is over 500 MB, and neither a
/// reshard nor the search for a GPU should wait for it.
class Blas {
 public:
  explicit Blas(cudaStream_t stream);

  void multiply(const kernels::Matmul& product) const;

 private:
  std::unique_ptr<cublasContext, decltype(&cublasDestroy_v2)> handle_;
};

}  // namespace meshwright::cuda
