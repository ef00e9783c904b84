#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace meshwright::report {

/// These add colour only after `use_colour`.
std::string bold(std::string_view text);
std::string faint(std::string_view text);
std::string good(std::string_view text);
std::string bad(std::string_view text);
/// For a front that prints to a terminal. Call it before any other thread prints.
void use_colour();

/// Those that are not empty, with a blank line between each two.
std::string joined_paragraphs(const std::vector<std::string>& paragraphs);

/// "note: ...", a line each.
std::string note_lines(const std::vector<std::string>& notes);

}  // namespace meshwright::report
