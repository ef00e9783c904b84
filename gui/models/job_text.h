#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/base/value.h"

/// A job as the user typed it. The form edits that text, so comments and layout survive.
namespace meshwright::gui {

/// Sets a dotted key to a YAML value, or removes it if `value` is empty. Only the entry's own lines change.
/// Throws InputError if the text or the value is not YAML.
std::string with_key(const std::string& text, std::string_view dotted, std::string_view value);

/// Null if there is none. A bare preset or placement list counts as the key that it abbreviates.
const Value& value_at(const Value& job, std::string_view dotted);
/// `cluster: dgx-h100` stands for `cluster.preset`, and stays that short where it can.
std::string shortest_key(const Value& job, const std::string& key);

/// On one line, as a user would type it in a field; empty for null.
std::string inline_yaml(const Value& value);

/// `meshwright COMMAND key=value ...`, quoted for a POSIX shell, and valid from any folder.
std::string as_command(const Value& job, std::string_view command);

}  // namespace meshwright::gui
