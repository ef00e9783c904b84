#pragma once

#include <cstddef>
#include <cstdint>

#include "model/mesh/dtype.h"

namespace meshwright {

/// Converts adjacent elements, rounding to the nearest even as PyTorch does. Equal types are copied bit for bit.
void cast_elements(const std::byte* from, DType from_dtype, std::byte* to, DType to_dtype, std::int64_t count);

}  // namespace meshwright
