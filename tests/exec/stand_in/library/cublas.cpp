#include <cublas_v2.h>

#include "exec/kernels/array.h"
#include "tests/exec/stand_in/library/gpu.h"
#include "tests/exec/stand_in/library/memory.h"

using namespace stand_in;
using meshwright::DType;

struct cublasContext {
  cudaStream_t stream = nullptr;
};

namespace {

/// A batch of column-major matrices. `rows` and `columns` are those of the product's operand, after any transposing.
struct Matrices {
  const void* data;
  cudaDataType type;
  cublasOperation_t form;
  int rows, columns;
  std::int64_t leading, stride;

  void require_sound(int batch, std::string_view name) const {
    const int height = form == CUBLAS_OP_N ? rows : columns;
    const int width = form == CUBLAS_OP_N ? columns : rows;
    const std::size_t element = type == CUDA_R_32F ? 4 : 2;
    require(leading >= height, "the leading dimension of {} is {}, below its {} rows", name, leading, height);
    require_reachable(data, ((batch - 1) * stride + (width - 1) * leading + height) * element, element, name);
  }

  meshwright::kernels::Array at(int batch, int row, int column) const {
    const DType dtype = type == CUDA_R_32F ? DType::kFloat32 : type == CUDA_R_16F ? DType::kFloat16 : DType::kBFloat16;
    if (form == CUBLAS_OP_T) std::swap(row, column);
    return meshwright::kernels::Array{const_cast<void*>(data), dtype} + (batch * stride + column * leading + row);
  }
};

void multiply(const Matrices& a, const Matrices& b, const Matrices& c, int batch, float alpha, float beta) {
  std::vector<float> left;
  for (int inner = 0; inner < a.columns; ++inner) {
    for (int row = 0; row < a.rows; ++row) left.push_back(a.at(batch, row, inner)[0]);
  }
  for (int column = 0; column < c.columns; ++column) {
    std::vector<float> sums(c.rows);
    for (int inner = 0; inner < a.columns; ++inner) {
      const float factor = b.at(batch, inner, column)[0];
      for (int row = 0; row < c.rows; ++row) sums[row] += left[std::int64_t{inner} * a.rows + row] * factor;
    }
    const auto out = c.at(batch, 0, column);
    for (int row = 0; row < c.rows; ++row) out.set(row, alpha * sums[row] + (beta == 0 ? 0 : beta * out[row]));
  }
}

cublasStatus_t call(const std::function<void()>& body) {
  return attempt(body) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return last_message().c_str(); }

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  ++first_uses;
  return call([&] { *handle = new cublasContext; });
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  return call([&] { delete handle; });
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  return call([&] { handle->stream = stream; });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t /*mode*/) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t form_a, cublasOperation_t form_b, int m, int n,
                            int k, const void* alpha, const void* a, cudaDataType type_a, int lda, const void* b,
                            cudaDataType type_b, int ldb, const void* beta, void* c, cudaDataType type_c, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx(handle, form_a, form_b, m, n, k, alpha, a, type_a, lda, 0, b, type_b, ldb, 0, beta,
                                    c, type_c, ldc, 0, 1, compute, algorithm);
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t form_a, cublasOperation_t form_b,
                                          int m, int n, int k, const void* alpha, const void* a, cudaDataType type_a,
                                          int lda, long long stride_a, const void* b, cudaDataType type_b, int ldb,
                                          long long stride_b, const void* beta, void* c, cudaDataType type_c, int ldc,
                                          long long stride_c, int batch, cublasComputeType_t /*compute*/,
                                          cublasGemmAlgo_t /*algorithm*/) {
  return call([&] {
    require(m > 0 && n > 0 && k > 0 && batch > 0, "it plays no empty product");
    require(type_a == type_b && (type_c == type_a || type_c == CUDA_R_32F), "cuBLAS has no product of these types");
    require(place_of(alpha, 4) != Place::kDevice && place_of(beta, 4) != Place::kDevice,
            "alpha and beta are the host's");
    const Matrices left{a, type_a, form_a, m, k, lda, stride_a};
    const Matrices right{b, type_b, form_b, k, n, ldb, stride_b};
    const Matrices result{c, type_c, CUBLAS_OP_N, m, n, ldc, stride_c};
    left.require_sound(batch, "A");
    right.require_sound(batch, "B");
    result.require_sound(batch, "C");
    const bool interleaved = stride_c >= m && (batch - 1) * stride_c + m <= ldc;
    require(batch == 1 || interleaved || stride_c >= (n - 1LL) * ldc + m, "the results of a batch overlap");
    Gpu::current().enqueue(handle->stream,
                           [=, scale = *static_cast<const float*>(alpha), kept = *static_cast<const float*>(beta)] {
                             for (int number = 0; number < batch; ++number)
                               multiply(left, right, result, number, scale, kept);
                           });
  });
}
