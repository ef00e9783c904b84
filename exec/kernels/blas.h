#pragma once

#include "exec/kernels/device.h"

namespace meshwright::kernels {

/// Loads OpenBLAS, once; it throws std::runtime_error if there is none. It is loaded this late because it reads its
/// settings as it loads: it is to start no threads, and to use the kernels for the instructions that this CPU has
/// even if it does not know the CPU's model.
void load_blas();

/// One product of float32 matrices, on this thread.
void blas_multiply(const Matmul& matmul);

}  // namespace meshwright::kernels
