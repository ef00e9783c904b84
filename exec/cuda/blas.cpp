#include "exec/cuda/blas.h"

#include <dlfcn.h>

#include "exec/cuda/check.h"

namespace meshwright::cuda {
namespace {

// The header overloads these two, so their types are spelled out. Finding them checks the types against the header.
using Gemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*,
                            const void*, cudaDataType, int, const void*, cudaDataType, int, const void*, void*,
                            cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);
using BatchedGemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*,
                                   const void*, cudaDataType, int, long long, const void*, cudaDataType, int, long long,
                                   const void*, void*, cudaDataType, int, long long, int, cublasComputeType_t,
                                   cublasGemmAlgo_t);

template <class Function>
Function find(const char* name) {
  // What we call is the same in each, and pip may have installed another than the build's. That comes last as well, to
  // be the one that an error names.
  void* library = nullptr;
  for (const char* file : {MESHWRIGHT_CUBLAS, "libcublas.so.13", "libcublas.so.12", MESHWRIGHT_CUBLAS}) {
    if (library == nullptr) library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  }
  void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
  if (symbol == nullptr) throw RunError("training on a GPU needs cuBLAS: {}", dlerror());
  return reinterpret_cast<Function>(symbol);
}

#define MESHWRIGHT_FIND(name) find<decltype(&name)>(#name)
#define MESHWRIGHT_FIND_AS(name, Type) find<decltype(static_cast<Type*>(&name))>(#name)

struct Library {
  decltype(&cublasGetStatusString) describe = MESHWRIGHT_FIND(cublasGetStatusString);
  decltype(&cublasCreate_v2) create = MESHWRIGHT_FIND(cublasCreate_v2);
  decltype(&cublasDestroy_v2) destroy = MESHWRIGHT_FIND(cublasDestroy_v2);
  decltype(&cublasSetStream_v2) set_stream = MESHWRIGHT_FIND(cublasSetStream_v2);
  decltype(&cublasSetMathMode) set_math_mode = MESHWRIGHT_FIND(cublasSetMathMode);
  Gemm* gemm = MESHWRIGHT_FIND_AS(cublasGemmEx, Gemm);
  BatchedGemm* batched_gemm = MESHWRIGHT_FIND_AS(cublasGemmStridedBatchedEx, BatchedGemm);
};

const Library& library() {
  static const Library loaded;
  return loaded;
}

void check_blas(cublasStatus_t status, std::string_view doing) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory("cuBLAS ran out of memory while {}", doing);
  if (status != CUBLAS_STATUS_SUCCESS) throw RunError("cuBLAS failed while {}: {}", doing, library().describe(status));
}

cudaDataType type_of(const kernels::Matrix& matrix) {
  if (matrix.at.dtype == DType::kFloat32) return CUDA_R_32F;
  return matrix.at.dtype == DType::kBFloat16 ? CUDA_R_16BF : CUDA_R_16F;
}

cublasOperation_t form_of(const kernels::Matrix& matrix) { return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }
int stride_of(const kernels::Matrix& matrix) { return static_cast<int>(matrix.row_stride); }

}  // namespace

// The default mode never drops float32 to TF32. The flag keeps partial sums of 16-bit results in float32 too.
Blas::Blas(cudaStream_t stream) : handle_(nullptr, library().destroy) {
  cublasHandle_t handle = nullptr;
  check_blas(library().create(&handle), "starting");
  handle_.reset(handle);
  check_blas(library().set_stream(handle, stream), "starting");
  check_blas(library().set_math_mode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), "starting");
}

// cuBLAS is column-major, so it sees each matrix transposed, and is asked for c' = b' a'.
void Blas::multiply(const kernels::Matmul& product) const {
  const auto& [a, b, c, m, n, k, batch, scale, accumulate] = product;
  const float kept = accumulate ? 1 : 0;
  const cublasStatus_t status =
      batch == 1 ? library().gemm(handle_.get(), form_of(b), form_of(a), n, m, k, &scale, b.at.data, type_of(b),
                                  stride_of(b), a.at.data, type_of(a), stride_of(a), &kept, c.at.data, type_of(c),
                                  stride_of(c), CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT)
                 : library().batched_gemm(handle_.get(), form_of(b), form_of(a), n, m, k, &scale, b.at.data, type_of(b),
                                          stride_of(b), b.batch_stride, a.at.data, type_of(a), stride_of(a),
                                          a.batch_stride, &kept, c.at.data, type_of(c), stride_of(c), c.batch_stride,
                                          batch, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  check_blas(status, "multiplying matrices");
}

}  // namespace meshwright::cuda
