#include "model/frameworks/common/log_reading.h"

#include <algorithm>
#include <cctype>

#include "model/base/text.h"

namespace meshwright::exchange {
namespace {

constexpr std::size_t kLongestLine = 64 << 10;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// A paste loses the escape character and keeps the rest, and syslog spells it out.
void strip_colours(std::string_view line, std::string& plain) {
  plain.clear();
  for (std::size_t at = 0; at < line.size(); ++at) {
    const std::size_t end = line[at] == '[' ? line.find_first_not_of("0123456789;", at + 1) : std::string_view::npos;
    if (end == std::string_view::npos || line[end] != 'm' || (end == at + 1 && (at == 0 || line[at - 1] != '\x1b'))) {
      if (line[at] != '\x1b') plain += line[at];
      continue;
    }
    for (const std::string_view escape : {"#033", "\\033", "\\x1b", "\\u001b", "^["}) {
      if (plain.ends_with(escape)) plain.resize(plain.size() - escape.size());
    }
    at = end;
  }
}

}  // namespace

void for_each_log_line(std::string_view text, const std::function<void(std::string_view, int)>& read) {
  std::string plain;
  for (int number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    strip_colours(text.substr(0, std::min(end, kLongestLine)), plain);
    read(plain, number);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

std::optional<std::string_view> text_after(std::string_view line, std::string_view marker) {
  const std::size_t at = line.find(marker);
  return at == std::string_view::npos ? std::nullopt : std::optional(trim(line.substr(at + marker.size())));
}

std::optional<double> number_after(std::string_view line, std::string_view marker) {
  const std::string_view rest = text_after(line, marker).value_or("");
  std::string digits;
  for (std::size_t at = 0; at < rest.size(); ++at) {
    const bool thousands = rest[at] == ',' && at + 1 < rest.size() && is_digit(rest[at + 1]);
    if (!thousands && !is_digit(rest[at]) && rest[at] != '.') break;
    if (!thousands) digits += rest[at];
  }
  const std::optional<double> number = parse_number(digits);
  return number && *number > 0 && *number < 1e15 ? number : std::nullopt;
}

std::optional<std::int64_t> count_after(std::string_view line, std::string_view marker) {
  const std::optional<double> number = number_after(line, marker);
  return number && *number >= 1 ? std::optional(static_cast<std::int64_t>(*number)) : std::nullopt;
}

}  // namespace meshwright::exchange
