#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/base/value.h"

namespace meshwright {

/// Says which device or host has less free memory than its ranks need together, if one has. `needs` are the ranks'
/// answers to the order "prepare". Where free memory is unknown, nothing is refused.
std::optional<std::string> find_misfit(const std::vector<Value>& needs, const std::vector<std::string>& hosts);

}  // namespace meshwright
