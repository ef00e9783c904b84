#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/frameworks/import.h"

/// What the readers of training logs share.
namespace meshwright::exchange {

/// A job from one start to its end or restart.
struct Attempt {
  int line = 0;
  /// Equal for attempts at the same job; empty if the log does not give its settings.
  std::string settings;
  /// Makes the job, given the user's keys.
  std::function<Imported(const Value& given)> import;
  /// By step, the time of a step as each rank that printed it saw it.
  std::map<std::int64_t, std::vector<double>> reports;
  std::int64_t peak_bytes = 0;
};

/// Calls `read(line, number)` on each line, without its colours. Readers look for their words anywhere in a line, so
/// whatever a launcher puts in front does no harm.
void for_each_log_line(std::string_view text, const std::function<void(std::string_view, int)>& read);

/// What follows the first `marker`, if the line has one.
std::optional<std::string_view> text_after(std::string_view line, std::string_view marker);
/// The number that follows it, which may have commas between its thousands. Nothing unless it is finite and positive.
std::optional<double> number_after(std::string_view line, std::string_view marker);
/// The same for a count.
std::optional<std::int64_t> count_after(std::string_view line, std::string_view marker);

}  // namespace meshwright::exchange
