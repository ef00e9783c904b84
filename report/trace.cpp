#include "report/trace.h"

#include <algorithm>
#include <cmath>

#include "model/base/absent.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "report/style.h"

namespace meshwright::report {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr std::size_t kMostRanks = 8, kMostCollectives = 8;

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }
std::string time_or_blank(double seconds) { return seconds > 0 ? format_seconds(seconds) : ""; }
std::string signed_time(double seconds) { return (seconds < 0 ? "-" : "+") + format_seconds(std::abs(seconds)); }

/// The slow rank, if there is one, is always among them.
std::vector<const TracedRankTimes*> ranks_shown(const TraceReport& report) {
  std::vector<const TracedRankTimes*> shown;
  for (const TracedRankTimes& rank : report.by_rank) {
    if (shown.size() == kMostRanks && rank.rank == report.slow_rank) shown.pop_back();
    if (shown.size() < kMostRanks) shown.push_back(&rank);
  }
  return report.by_rank.size() > 1 ? shown : decltype(shown)();
}

std::string parts_table(const TraceReport& report) {
  const std::vector<const TracedRankTimes*> shown = ranks_shown(report);
  Rows rows = {{"a rank's step", shown.empty() ? "" : "mean", ""}};
  for (const auto& [name, seconds] : report.breakdown)
    rows.push_back({printable(name), format_seconds(seconds), percent(seconds / report.time_s)});
  rows.push_back({"all", format_seconds(report.time_s), ""});
  for (const TracedRankTimes* rank : shown) {
    rows.front().push_back(fmt::format("rank {}", rank->rank));
    const RankParts parts{.parts = rank->breakdown};
    for (std::size_t i = 0; i < report.breakdown.size(); ++i)
      rows[i + 1].push_back(time_or_blank(parts[report.breakdown[i].first]));
    rows.back().push_back(format_seconds(rank->step_s));
  }
  const std::size_t hidden = report.by_rank.size() - std::max<std::size_t>(shown.size(), 1);
  return format_table(rows, "l" + std::string(2 + kMostRanks, 'r')) +
         (hidden > 0 ? faint(fmt::format("  --json has the other {}.", hidden)) + "\n" : "");
}

std::string collectives_table(const std::vector<CollectiveSpeed>& speeds) {
  if (speeds.empty()) return "";
  const auto rate = [](std::optional<double> bandwidth) {
    return bandwidth ? format_bytes_per_second(*bandwidth) : "";
  };
  const bool expects =
      std::ranges::any_of(speeds, [](const CollectiveSpeed& speed) { return speed.expected_busbw.has_value(); });
  Rows rows = {{"communication", "ranks", "size", "a step", "time", "busbw", expects ? "expected" : ""}};
  for (std::size_t i = 0; i < std::min(speeds.size(), kMostCollectives); ++i) {
    const CollectiveSpeed& speed = speeds[i];
    rows.push_back({printable(speed.name), speed.ranks ? format_count(*speed.ranks) : "?",
                    speed.bytes ? format_bytes(*speed.bytes) : "?", fmt::format("{:.4g}", speed.calls),
                    format_seconds(speed.time_s), rate(speed.busbw), rate(speed.expected_busbw)});
  }
  return format_table(rows, "lrrrrrr") +
         (speeds.size() > kMostCollectives
              ? faint(fmt::format("  and {} more", speeds.size() - kMostCollectives)) + "\n"
              : "");
}

std::string runs_table(const FittedFigure& figure, bool memory) {
  const auto amount = [&](double value) { return memory ? format_bytes(std::llround(value)) : format_seconds(value); };
  Rows rows = {
      {memory ? "peak memory" : "step time", "measured", "error before", "after", figure.left_out ? "left out" : ""}};
  for (const FittedFigure::Run& run : figure.runs) {
    rows.push_back({printable(run.origin), amount(run.measured), format_change(run.measured, run.before),
                    format_change(run.measured, run.after),
                    run.left_out ? format_change(run.measured, *run.left_out) : ""});
  }
  for (const auto& [name, member] : {std::pair{"median", &ErrorSummary::median}, {"p90", &ErrorSummary::p90}}) {
    if (figure.left_out)
      rows.push_back(
          {name, "", percent(figure.before.*member), percent(figure.after.*member), percent(*figure.left_out.*member)});
  }
  return format_table(rows, "lrrrr");
}

}  // namespace

std::string trace_text(const TraceReport& report, std::int64_t world) {
  std::string findings;
  for (const std::string& finding : report.findings) findings += printable(finding) + "\n";
  const std::string title = fmt::format("{} a step: the mean of {} on {} of {}{}", format_seconds(report.time_s),
                                        format_count(std::ssize(report.step_times_s), "step"), report.by_rank.size(),
                                        format_count(world, "rank"), report.device.empty() ? "" : ", " + report.device);
  return joined_paragraphs(
      {bold(printable(title)), parts_table(report), collectives_table(report.collectives), findings});
}

std::string walk_table(const Walk& walk, const std::string& first, const std::string& second) {
  Rows rows = {{"a rank's step", first, second, "change", "so far"}, {first, "", "", "", format_seconds(walk.first_s)}};
  double so_far = walk.first_s;
  for (const Walk::Part& part : walk.parts) {
    rows.push_back({printable(part.name), time_or_blank(part.first_s), time_or_blank(part.second_s),
                    signed_time(part.change_s), format_seconds(so_far += part.change_s)});
  }
  rows.push_back({second, "", "", signed_time(walk.second_s - walk.first_s), format_seconds(walk.second_s)});
  return format_table(rows, "lrrrr");
}

std::string profile_text(const ProfileFit& fit) {
  const auto spelled = [](const Value& value) {
    return value.is_text()     ? value.text()
           : value.is_number() ? fmt::format("{:.4g}", value.number())
           : value.flag()      ? "true"
                               : "false";
  };
  Rows changes = {{"key", "before", "after"}};
  for (const ProfileFit::Change& change : fit.changes)
    changes.push_back({change.key, spelled(change.before), spelled(change.after)});
  std::string range;
  if (fit.profile.contains("time_error"))
    range = fmt::format("Its predictions of time will carry a range of {} either way.",
                        percent(fit.profile["time_error"].number()));
  return joined_paragraphs({"Fitted " + printable(fit.profile["preset"].text()),
                            fit.changes.empty() ? "No key changed." : format_table(changes, "lrr"),
                            fit.time ? runs_table(*fit.time, false) : "",
                            fit.memory ? runs_table(*fit.memory, true) : "", range});
}

}  // namespace meshwright::report
