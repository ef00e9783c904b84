#pragma once

#include <string>
#include <string_view>

#include "model/base/value.h"

/// A summary's numbers for people. A key's ending gives its unit: _s, _bytes, _per_s.
namespace meshwright::report {

std::string figure_text(const std::string& key, const Value& value);
std::string figure_table(const Value& summary);
/// The figures that both summaries have, and how the second differs.
std::string figures_side_by_side(const std::string& first_name, const Value& first, const std::string& second_name,
                                 const Value& second);

/// What a key of a step's `breakdown` stands for.
std::string part_of_step(const std::string& name);

}  // namespace meshwright::report
