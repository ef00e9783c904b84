#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace meshwright {

/// Each takes a number with or without a unit: "64MiB", "400Gb/s", "5 us". Bare numbers are bytes and seconds.
std::optional<double> parse_bytes(std::string_view text);
std::optional<double> parse_bytes_per_second(std::string_view text);
std::optional<double> parse_seconds(std::string_view text);

std::string format_bytes(std::int64_t bytes);
std::string format_bytes_per_second(double rate);
std::string format_seconds(double seconds);
/// "+12.5%"; empty where `from` is zero.
std::string format_change(double from, double to);
/// "16,384"
std::string format_count(std::int64_t count);
/// "1 rank", "16,384 ranks"
std::string format_count(std::int64_t count, std::string_view noun);

}  // namespace meshwright
