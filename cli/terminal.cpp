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

}  // namespace

bool wants_colour() { return can_draw(STDOUT_FILENO) && std::getenv("NO_COLOR") == nullptr; }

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
