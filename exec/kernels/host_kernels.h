#pragma once

#include <functional>

#include "exec/backend.h"
#include "exec/kernels/catalogue.h"

namespace meshwright {

/// Prepares a training kernel to run on this host, on one rank's share of the cores, or on OMP_NUM_THREADS of them.
/// It throws if the description is wrong. The caller tests the kernel's condition.
std::function<void()> prepare_host_kernel(const MwKernel& kernel, int local_ranks);

}  // namespace meshwright
