#include "model/base/units.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <initializer_list>
#include <utility>

#include "model/base/text.h"

namespace meshwright {
namespace {

struct Quantity {
  double number;
  std::string_view unit;
};

std::optional<Quantity> split_unit(std::string_view text) {
  text = trim(text);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || !std::isfinite(number)) return std::nullopt;
  return Quantity{number, trim(text.substr(end - text.data()))};
}

// The factor of k, Mi, G and the like. A bare letter is binary if asked, as in nccl-tests' "-e 8G".
std::optional<double> prefix_factor(std::string_view prefix, bool bare_is_binary) {
  if (prefix.empty()) return 1;
  const std::string letters = lower(prefix);
  const auto power = std::string_view("kmgtp").find(letters[0]);
  if (power == std::string_view::npos || (letters.size() > 1 && letters.substr(1) != "i")) return std::nullopt;
  return std::pow(letters.size() > 1 || bare_is_binary ? 1024.0 : 1000.0, static_cast<double>(power + 1));
}

bool remove_suffix(std::string_view& text, std::string_view suffix) {
  if (!lower(text).ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

std::string with_unit(double number, double step, std::initializer_list<std::string_view> units) {
  const auto* unit = units.begin();
  for (; std::abs(number) >= 999.5 && unit + 1 != units.end(); ++unit) number /= step;
  if (std::abs(number) >= 999.5) return fmt::format("{:.0f} {}", number, *unit);
  return fmt::format("{:.3g} {}", number, *unit);
}

}  // namespace

std::optional<double> parse_bytes(std::string_view text) {
  auto quantity = split_unit(text);
  if (!quantity) return std::nullopt;
  std::string_view& unit = quantity->unit;
  const bool named = remove_suffix(unit, "bytes") || remove_suffix(unit, "byte") || remove_suffix(unit, "b");
  const auto factor = prefix_factor(unit, !named);
  return factor ? std::optional(quantity->number * *factor) : std::nullopt;
}

std::optional<double> parse_bytes_per_second(std::string_view text) {
  auto quantity = split_unit(text);
  if (!quantity) return std::nullopt;
  std::string_view& unit = quantity->unit;
  if (unit.empty()) return quantity->number;
  if (!remove_suffix(unit, "/s") && !remove_suffix(unit, "ps")) return std::nullopt;
  const bool small_b = unit.ends_with('b');
  const bool bits = remove_suffix(unit, "bit") || small_b;
  remove_suffix(unit, "b");
  const auto factor = prefix_factor(unit, false);
  return factor ? std::optional(quantity->number * *factor / (bits ? 8 : 1)) : std::nullopt;
}

std::optional<double> parse_seconds(std::string_view text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {{"", 1},      {"s", 1},     {"sec", 1},   {"ms", 1e-3},
                                                            {"us", 1e-6}, {"µs", 1e-6}, {"μs", 1e-6}, {"ns", 1e-9},
                                                            {"min", 60},  {"h", 3600},  {"d", 86400}};
  const auto quantity = split_unit(text);
  if (!quantity) return std::nullopt;
  for (const auto& [unit, factor] : kUnits) {
    if (same_name(quantity->unit, unit)) return quantity->number * factor;
  }
  return std::nullopt;
}

std::string format_bytes(std::int64_t bytes) {
  return with_unit(static_cast<double>(bytes), 1024, {"B", "KiB", "MiB", "GiB", "TiB", "PiB"});
}

std::string format_bytes_per_second(double rate) {
  return with_unit(rate, 1000, {"B/s", "kB/s", "MB/s", "GB/s", "TB/s"});
}

std::string format_seconds(double seconds) {
  return seconds == 0 ? "0 s" : with_unit(seconds * 1e9, 1000, {"ns", "µs", "ms", "s"});
}

std::string format_change(double from, double to) {
  return from == 0 ? "" : fmt::format("{:+.1f}%", (to / from - 1) * 100);
}

std::string format_count(std::int64_t count) {
  std::string digits = std::to_string(count);
  for (auto at = std::ssize(digits) - 3; at > (count < 0 ? 1 : 0); at -= 3) digits.insert(at, ",");
  return digits;
}

std::string format_count(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

}  // namespace meshwright
