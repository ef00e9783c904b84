#include "cli/terminal.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "model/base/text.h"

namespace meshwright::cli {
namespace {

bool can_draw(int descriptor) {
  const char* terminal = std::getenv("TERM");
  return isatty(descriptor) != 0 && terminal != nullptr && std::string_view(terminal) != "dumb";
}

bool colour = can_draw(STDOUT_FILENO) && std::getenv("NO_COLOR") == nullptr;

std::string styled(std::string_view text, int code) {
  return colour ? fmt::format("\033[{}m{}\033[0m", code, text) : std::string(text);
}

}  // namespace

std::string bold(std::string_view text) { return styled(text, 1); }
std::string faint(std::string_view text) { return styled(text, 2); }
std::string good(std::string_view text) { return styled(text, 32); }
std::string bad(std::string_view text) { return styled(text, 31); }

void use_no_colour() { colour = false; }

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

Progress::~Progress() { clear(); }

void Progress::clear() {
  if (std::exchange(drawn_, false)) fmt::print(stderr, "\r\033[K");
}

void Progress::show(std::string_view status) {
  const bool redraw = can_draw(STDERR_FILENO);
  const auto now = std::chrono::steady_clock::now();
  if (now - last_ < std::chrono::milliseconds(redraw ? 200 : 3000)) return;
  last_ = now;
  drawn_ = redraw;
  fmt::print(stderr, "{}{}{}", redraw ? "\r\033[K" : "", printable(status), redraw ? "" : "\n");
}

}  // namespace meshwright::cli
