#include "model/base/month.h"

#include <algorithm>

#include "model/base/text.h"

namespace meshwright {

std::int32_t read_month(const Field& field) {
  const double tag = field.value().number();
  // JSON keeps no spelling, so there the tag 25.10 arrives as 25.1.
  std::string text = field.value().is_number() ? fmt::format("{:.2f}", tag) : std::string(trim(field.text()));
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c == '.' || c == '/'; }, '-');
  std::vector<double> parts;
  for (const std::string_view part : split(text, '-')) parts.push_back(parse_number(part).value_or(-1));
  if (!parts.empty() && parts[0] >= 0 && parts[0] < 100) parts[0] += 2000;
  if (parts.size() < 2 || parts.size() > 3 || !(parts[0] >= 2010 && parts[0] < 2100 && parts[1] >= 1 && parts[1] <= 12))
    field.fail("expected a year and a month, such as 2025-09, found '{}'", field.text());
  return static_cast<std::int32_t>(parts[0]) * 12 + static_cast<std::int32_t>(parts[1]) - 1;
}

std::string format_month(std::int32_t month) { return fmt::format("{}-{:02}", month / 12, month % 12 + 1); }

}  // namespace meshwright
