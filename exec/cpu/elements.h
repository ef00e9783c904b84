#pragma once

#include <cstdint>

#include "model/mesh/dtype.h"

/// Arithmetic on runs of adjacent elements. A result may replace an input, but may not overlap one otherwise.
namespace meshwright::cpu {

using CastRun = void (*)(void* to, const void* from, std::int64_t count);
using CombineRun = void (*)(void* to, const void* left, const void* right, std::int64_t count);
using ScaleRun = void (*)(void* data, std::int64_t count, double multiply, double divide);

CastRun cast_run(DType from, DType to);
/// kAvg sums.
CombineRun combine_run(DType dtype, Reduction reduction);
ScaleRun scale_run(DType dtype);
void fill_run(void* to, std::int64_t count, DType dtype, double value);

}  // namespace meshwright::cpu
