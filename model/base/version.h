#pragma once

#include <string_view>

namespace meshwright {

std::string_view version();

}  // namespace meshwright
