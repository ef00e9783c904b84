#include "sim/compare/sizes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "model/base/statistics.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "sim/compare/diagnosis.h"
#include "sim/store/run_summary.h"

namespace meshwright {
namespace {

// One size's time is noisier than a total.
constexpr double kSameWithin = 0.05;

// A log may repeat a size.
std::map<std::int64_t, std::vector<double>> times_by_size(const RunRecord& run) {
  std::map<std::int64_t, std::vector<double>> times;
  for (const CollectiveResult& row : read_summary(run).results) {
    if (row.bytes > 0 && row.time_s > 0) times[row.bytes].push_back(row.time_s);
  }
  return times;
}

std::string unlike(const RunRecord& first, const RunRecord& second) {
  const auto op_of = [](const RunRecord& run) {
    const std::vector<CollectiveResult> rows = read_summary(run).results;
    return (rows.empty() ? std::nullopt : rows[0].op).value_or("an unknown op");
  };
  const auto describe = [&](const RunRecord& run) {
    return run.ranks > 0 ? fmt::format("{} on {}", op_of(run), format_count(run.ranks, "rank")) : op_of(run);
  };
  if (op_of(first) == op_of(second) && (first.ranks == second.ranks || first.ranks == 0 || second.ranks == 0))
    return "";
  return fmt::format("These are different collectives: {}, and {}. ", describe(first), describe(second));
}

// `sizes` has the smallest first.
std::string changed_sizes(const std::vector<Difference>& sizes) {
  std::vector<std::string> parts;
  for (const int sign : {1, -1}) {
    std::vector<std::string> names;
    std::vector<double> changes;
    for (const Difference& size : sizes) {
      if (sign * (size.slowdown - 1) <= kSameWithin) continue;
      names.push_back(size.name);
      changes.push_back(100 * std::abs(size.slowdown - 1));
    }
    if (names.empty()) continue;
    parts.push_back(fmt::format("{:.0f}% {} time at {}", median(changes), sign > 0 ? "more" : "less",
                                names.size() == 1 ? names[0]
                                                  : fmt::format("the median of {} sizes from {} to {}", names.size(),
                                                                names.front(), names.back())));
  }
  if (parts.empty()) return fmt::format("The runs agree to within {:.0f}% at every size.", 100 * kSameWithin);
  return fmt::format("The second takes {}.", join(parts, ", and "));
}

}  // namespace

void compare_sizes(const RunRecord& first, const RunRecord& second, Comparison& comparison) {
  const auto before = times_by_size(first);
  const auto after = times_by_size(second);
  const bool traced = !comparison.kinds.empty();
  if (before.empty() || after.empty() || (traced && before.size() == 1 && after.size() == 1)) return;
  std::vector<Difference>& sizes = comparison.sizes;
  TimeSpent first_total;
  TimeSpent second_total;
  for (const auto& [bytes, times] : before) {
    if (!after.contains(bytes)) continue;
    Difference& size = sizes.emplace_back(
        Difference{format_bytes(bytes), {.own_s = median(times)}, {.own_s = median(after.at(bytes))}});
    size.slowdown = size.second.own_s / size.first.own_s;
    first_total.own_s += size.first.own_s;
    second_total.own_s += size.second.own_s;
  }
  const bool same_sizes = sizes.size() == before.size() && sizes.size() == after.size();
  if (sizes.empty()) {
    comparison.cause = "The runs have no size in common, so their totals do not compare.";
  } else if (!same_sizes) {
    comparison.cause =
        fmt::format("The runs have {} in common, of {} and {}. {}", format_count(std::ssize(sizes), "size"),
                    before.size(), after.size(), changed_sizes(sizes));
  } else if (!traced || totals_agree(comparison)) {
    comparison.cause = changed_sizes(sizes);
  }
  comparison.cause = unlike(first, second) + comparison.cause;
  if (!sizes.empty() && (!traced || !same_sizes)) {
    comparison.first_s = first_total.own_s;
    comparison.second_s = second_total.own_s;
  }
  std::stable_sort(sizes.begin(), sizes.end(), [](const Difference& a, const Difference& b) {
    return std::abs(std::log(a.slowdown)) > std::abs(std::log(b.slowdown));
  });
}

}  // namespace meshwright
