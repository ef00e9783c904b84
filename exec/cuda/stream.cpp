#include "exec/cuda/stream.h"

#include "exec/cuda/launches.h"

namespace meshwright::cuda {
namespace {

void check_blas(cublasStatus_t status, std::string_view doing) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory("cuBLAS ran out of memory while {}", doing);
  if (status != CUBLAS_STATUS_SUCCESS)
    throw RunError("cuBLAS failed while {}: {}", doing, cublasGetStatusString(status));
}

cudaDataType type_of(const kernels::Matrix& matrix) {
  if (matrix.at.dtype == DType::kFloat32) return CUDA_R_32F;
  return matrix.at.dtype == DType::kBFloat16 ? CUDA_R_16BF : CUDA_R_16F;
}

cublasOperation_t form_of(const kernels::Matrix& matrix) { return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }
int stride_of(const kernels::Matrix& matrix) { return static_cast<int>(matrix.row_stride); }

}  // namespace

void Stream::enqueue(const kernels::Launch& kernel, const float* condition) {
  condition_ = condition;
  kernel(*this);
}

void Stream::run(const kernels::Body& body, std::int64_t tasks, std::int64_t /*task_size*/) {
  check(launch(body, tasks, {get(), condition_}), "launching a kernel");
}

// cuBLAS is column-major, so it sees each matrix transposed, and is asked for c' = b' a'.
void Stream::multiply(const kernels::Matmul& product) {
  if (condition_ != nullptr) return check(launch(product, {get(), condition_}), "launching a matrix product");
  const auto& [a, b, c, m, n, k, batch, scale, accumulate] = product;
  const float kept = accumulate ? 1 : 0;
  const cublasStatus_t status =
      batch == 1 ? cublasGemmEx(blas(), form_of(b), form_of(a), n, m, k, &scale, b.at.data, type_of(b), stride_of(b),
                                a.at.data, type_of(a), stride_of(a), &kept, c.at.data, type_of(c), stride_of(c),
                                CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT)
                 : cublasGemmStridedBatchedEx(blas(), form_of(b), form_of(a), n, m, k, &scale, b.at.data, type_of(b),
                                              stride_of(b), b.batch_stride, a.at.data, type_of(a), stride_of(a),
                                              a.batch_stride, &kept, c.at.data, type_of(c), stride_of(c),
                                              c.batch_stride, batch, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  check_blas(status, "multiplying matrices");
}

float* Stream::workspace(std::int64_t floats) {
  return static_cast<float*>(workspace_.at_least(floats * size_of(DType::kFloat32)));
}

void Stream::share(std::int64_t items, std::int64_t /*item_size*/, const Share& work) { work(*this, 0, items); }

// The default mode never drops float32 to TF32. The flag keeps partial sums of 16-bit results in float32 too.
cublasHandle_t Stream::blas() {
  if (!blas_) {
    cublasHandle_t handle = nullptr;
    check_blas(cublasCreate(&handle), "starting");
    blas_.reset(handle);
    check_blas(cublasSetStream(handle, get()), "starting");
    check_blas(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), "starting");
  }
  return blas_.get();
}

}  // namespace meshwright::cuda
