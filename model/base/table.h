#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace meshwright {

/// Lays rows of cells out in columns, each line indented by two spaces. `alignment` has an `l` or an `r` a column;
/// columns past its end are left-aligned.
std::string format_table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment = "");

}  // namespace meshwright
