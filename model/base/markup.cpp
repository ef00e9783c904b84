#include "model/base/markup.h"

#include <fmt/core.h>

#include "model/base/text.h"

namespace meshwright {

std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (const char c : printable(decode_text(std::string(text)))) {
    escaped +=
        std::string_view("&<>\"'").find(c) != std::string_view::npos ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return escaped;
}

}  // namespace meshwright
