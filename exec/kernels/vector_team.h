#pragma once

#include "exec/kernels/device.h"

namespace meshwright::kernels {

/// Runs a range of a body's tasks on this thread, with the widest vectors that the CPU has.
void run_tasks(const Body& body, std::int64_t begin, std::int64_t end);

/// For bfloat16 and float16.
void load_floats(Array from, float* to, int count);
void store_floats(const float* from, Array to, int count);

}  // namespace meshwright::kernels
