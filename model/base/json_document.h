#pragma once

#include <optional>
#include <string_view>

#include "model/base/value.h"

namespace meshwright {

/// What parse_document gives for strict JSON, lines included. Nothing for other text, or if a key is given twice.
std::optional<Value> parse_sound_json(std::string_view text, const Source& source);

}  // namespace meshwright
