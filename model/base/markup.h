#pragma once

#include <string>
#include <string_view>

namespace meshwright {

/// Makes a user's text stay text in HTML and XML, attributes included.
std::string escape_markup(std::string_view text);

}  // namespace meshwright
