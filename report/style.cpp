#include "report/style.h"

#include <fmt/core.h>

#include "model/base/text.h"

namespace meshwright::report {
namespace {

bool colour = false;

std::string styled(std::string_view text, int code) {
  return colour ? fmt::format("\033[{}m{}\033[0m", code, text) : std::string(text);
}

}  // namespace

std::string bold(std::string_view text) { return styled(text, 1); }
std::string faint(std::string_view text) { return styled(text, 2); }
std::string good(std::string_view text) { return styled(text, 32); }
std::string bad(std::string_view text) { return styled(text, 31); }

void use_colour() { colour = true; }

std::string joined_paragraphs(const std::vector<std::string>& paragraphs) {
  std::string text;
  for (const std::string& paragraph : paragraphs) {
    const auto first = paragraph.find_first_not_of('\n');
    if (first == std::string::npos) continue;
    text += (text.empty() ? "" : "\n") + paragraph.substr(first, paragraph.find_last_not_of('\n') + 1 - first) + "\n";
  }
  return text;
}

std::string note_lines(const std::vector<std::string>& notes) {
  std::string text;
  for (const std::string& note : notes) text += faint("note: " + printable(note)) + "\n";
  return text;
}

}  // namespace meshwright::report
