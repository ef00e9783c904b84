#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace meshwright::exchange {

/// The letters, digits and underscores that the text starts with.
std::string_view leading_name(std::string_view text);

/// What stands in $((...)): + - * / % **, brackets and comparisons. `value_of` gives a name's value, or the name.
std::optional<double> evaluate_arithmetic(std::string text,
                                          const std::function<std::string(const std::string&)>& value_of);

}  // namespace meshwright::exchange
