#include "exec/kernels/blas.h"

#include <cblas.h>
#include <dlfcn.h>

#include <cstdlib>
#include <stdexcept>
#include <string>

namespace meshwright::kernels {
namespace {

using Sgemm = decltype(&cblas_sgemm);

const char* core_type() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) return "SkylakeX";
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return "Haswell";
#endif
  return nullptr;
}

Sgemm find_sgemm() {
  if (const char* core = core_type()) setenv("OPENBLAS_CORETYPE", core, /*overwrite=*/0);
  setenv("OPENBLAS_NUM_THREADS", "1", /*overwrite=*/1);
  void* library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
  void* symbol = library != nullptr ? dlsym(library, "cblas_sgemm") : nullptr;
  if (symbol == nullptr) throw std::runtime_error(std::string("training on the CPU needs OpenBLAS: ") + dlerror());
  return reinterpret_cast<Sgemm>(symbol);
}

Sgemm sgemm() {
  static const Sgemm function = find_sgemm();
  return function;
}

}  // namespace

void load_blas() { sgemm(); }

void blas_multiply(const Matmul& matmul) {
  const auto form = [](const Matrix& matrix) { return matrix.transposed ? CblasTrans : CblasNoTrans; };
  const auto data = [](const Matrix& matrix) { return static_cast<float*>(matrix.at.data); };
  const auto stride = [](const Matrix& matrix) { return static_cast<int>(matrix.row_stride); };
  sgemm()(CblasRowMajor, form(matmul.a), form(matmul.b), matmul.m, matmul.n, matmul.k, matmul.scale, data(matmul.a),
          stride(matmul.a), data(matmul.b), stride(matmul.b), matmul.accumulate ? 1 : 0, data(matmul.c),
          stride(matmul.c));
}

}  // namespace meshwright::kernels
