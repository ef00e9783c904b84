#pragma once

#include <optional>
#include <string>

#include "model/base/units.h"
#include "model/base/value.h"

/// How results show what they lack: as null in JSON, and as a blank cell in tables.
namespace meshwright {

template <typename Type>
Value or_null(const std::optional<Type>& value) {
  return value ? Value(*value) : Value();
}

inline Value or_null(const std::string& text) { return text.empty() ? Value() : Value(text); }

inline std::string seconds_or_blank(std::optional<double> seconds) { return seconds ? format_seconds(*seconds) : ""; }

}  // namespace meshwright
