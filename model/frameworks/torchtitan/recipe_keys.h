#pragma once

#include <string_view>

#include "model/frameworks/common/settings.h"

namespace meshwright::exchange::torchtitan {

bool is_recipe(std::string_view text);

/// The settings that a Python recipe spells out, under the names of the TOML file where that has them. It reads keyword
/// arguments and assignments whose values are literals or products of them, and follows calls of the file's other
/// functions. `function` may be empty if only one returns a trainer's configuration.
Settings read_recipe(std::string_view text, const Source& source, std::string_view function);

}  // namespace meshwright::exchange::torchtitan
