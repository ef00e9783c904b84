#pragma once

#include <string>
#include <string_view>

#include "model/base/value.h"

namespace meshwright {

/// Parses YAML or JSON, keeping each value's line. Empty text gives null. Throws InputError with the line for bad
/// syntax, a key given twice, or a document past the limits.
Value parse_document(std::string_view text, const Source& source);
/// Strict JSON without line numbers, for large machine-written documents. Several times faster.
Value parse_json(std::string_view text, const Source& source);
/// Reads, decodes and parses a YAML or JSON file; "-" is standard input.
Value load_document(const std::string& path);
Source source_of_file(const std::string& path);

/// One line, or indented. Numbers that are not finite become null.
std::string to_json(const Value& value, bool indented = false);
std::string to_yaml(const Value& value);
/// Appends text as a JSON string, quotes included.
void append_json_string(std::string& out, std::string_view text);

}  // namespace meshwright
