#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace meshwright {

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
/// The trimmed parts between separators; empty ones are kept.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// Equal apart from letter case and the choice between `-` and `_`.
bool same_name(std::string_view a, std::string_view b);
/// `*` matches any text and `?` any one character.
bool glob_matches(std::string_view pattern, std::string_view text);
/// "did you mean X?" if a known name is close, else the list of known names.
std::string suggest(std::string_view wrong, const std::vector<std::string>& known);

/// Both need the whole text to be the number, and ignore the locale.
std::optional<std::int64_t> parse_integer(std::string_view text);
std::optional<double> parse_number(std::string_view text);

/// UTF-8 with LF line ends, from bytes that may have a byte-order mark, CRLF, UTF-16 or Latin-1.
std::string decode_text(std::string bytes);
/// Replaces control characters, so that a user's text cannot steer a terminal.
std::string printable(std::string_view text);

/// Runs of ranks or indices in short form: "0-3,8".
std::string format_ranges(const std::vector<std::int32_t>& numbers);
/// "[4, 8]"
std::string format_shape(const std::vector<std::int64_t>& shape);

}  // namespace meshwright
