#pragma once

#include "exec/backend.h"

namespace meshwright::cuda {

/// Sets what NCCL reads from the environment, once, at its first use. The user's own settings stay, except one
/// that would make communicators non-blocking.
void set_nccl_environment(const MwContextOptions& options);

/// Whether NCCL itself starts the kernels of different communicators in issue order.
bool nccl_orders_launches();

}  // namespace meshwright::cuda
