#pragma once

#include <cstddef>
#include <cstdint>

#include "model/mesh/dtype.h"

namespace meshwright {

/// Converts adjacent elements to the same bits as the back ends do. Neither address need be aligned.
/// Returns how many finite values lay beyond the new type's range.
std::int64_t cast_elements(const std::byte* from, DType from_dtype, std::byte* to, DType to_dtype, std::int64_t count);

}  // namespace meshwright
