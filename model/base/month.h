#pragma once

#include <cstdint>
#include <string>

#include "model/base/field.h"

namespace meshwright {

/// Reads 2025-09, a whole date, or a container's tag such as 25.09, as months since the year 0.
std::int32_t read_month(const Field& field);
/// "2025-09"
std::string format_month(std::int32_t month);

}  // namespace meshwright
