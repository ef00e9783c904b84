#include "model/pipeline/picture.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <limits>
#include <set>
#include <utility>

#include "model/base/rounding.h"

namespace meshwright {
namespace {

constexpr std::int32_t kMostRanksShown = 32;
/// A numbered picture may wrap into this many bands, if they come to few enough lines.
constexpr int kMostBands = 4;
constexpr int kMostWrappedLines = 32;
constexpr char kIdle = '.';

struct Scale {
  double columns_per_tick = 0;
  int columns = 0;
  bool numbered = false;

  int column(Ticks moment) const {
    return static_cast<int>(std::lround(static_cast<double>(moment) * columns_per_tick));
  }
};

/// Wide enough for the shortest action's label if there is room; else one band, with a letter for each slice of time.
Scale choose_scale(const Schedule& schedule, const Timetable& timed, int band) {
  Ticks end = 1;
  Ticks shortest = std::numeric_limits<Ticks>::max();
  for (const std::vector<TickSpan>& row : timed) {
    for (const TickSpan& span : row) {
      end = std::max(end, span.end);
      if (span.end > span.start) shortest = std::min(shortest, span.end - span.start);
    }
  }
  const double actions_across = std::max(1.0, static_cast<double>(end) / static_cast<double>(shortest));
  const auto label = static_cast<double>(std::to_string(schedule.microbatches - 1).size() + 1);
  const int bands = std::clamp(kMostWrappedLines / schedule.ranks(), 1, kMostBands);
  const auto scale = [&](double columns, bool numbered) {
    return Scale{columns / static_cast<double>(end), static_cast<int>(std::lround(columns)), numbered};
  };
  if (actions_across * (label + 1) <= band) return scale(actions_across * (label + 1), true);
  if (const double needed = std::ceil(actions_across * label / band); needed <= bands) {
    return scale(std::min(actions_across * (label + 1), needed * band), true);
  }
  return scale(actions_across <= band ? actions_across * std::floor(band / actions_across) : band, false);
}

std::string draw_row(const Schedule& schedule, std::int32_t rank, const std::vector<TickSpan>& timed,
                     const Scale& scale) {
  const std::vector<std::int32_t> stages = schedule.stages_of(rank);
  std::string line(scale.columns, kIdle);
  for (std::size_t i = 0; i < timed.size(); ++i) {
    const Action& action = schedule.rows[rank][i];
    const int first = scale.column(timed[i].start);
    const int width = std::min(scale.column(timed[i].end), scale.columns) - first;
    if (width <= 0) continue;
    const bool even_chunk = (std::lower_bound(stages.begin(), stages.end(), action.stage) - stages.begin()) % 2 == 0;
    const char letter = even_chunk ? letter_of(action.phase) : static_cast<char>(std::tolower(letter_of(action.phase)));
    std::string cell = scale.numbered ? letter + std::to_string(action.microbatch) : "";
    if (std::ssize(cell) > width) cell.resize(1);
    cell.resize(width, scale.numbered ? ' ' : letter);
    line.replace(first, width, cell);
  }
  return line;
}

/// Removes and returns the first `width` columns, with the rest of any label that starts in them.
std::string take_band(std::string& line, std::size_t width) {
  std::string band = line.substr(0, width);
  line.erase(0, width);
  for (std::size_t i = 0; i < line.size() && std::isdigit(line[i]) != 0; ++i) band += std::exchange(line[i], ' ');
  return band;
}

std::string legend(const Schedule& schedule, bool numbered) {
  std::set<Phase> phases;
  for (const std::vector<Action>& row : schedule.rows) {
    for (const Action& action : row) phases.insert(action.phase);
  }
  std::string text = "  F forward";
  if (phases.contains(Phase::kBackward)) text += ", B backward";
  if (phases.contains(Phase::kBackwardInput)) text += ", I input gradient, W weight gradient";
  text += fmt::format(", {} idle\n", kIdle);
  if (numbered) text += "  Numbers are microbatches.\n";
  if (schedule.stages() > schedule.ranks()) text += "  A rank's chunks alternate between upper and lower case.\n";
  return text;
}

}  // namespace

std::string draw_schedule(const Schedule& schedule, const Timetable& timed, int columns) {
  if (schedule.rows.empty()) return "";
  const auto digits = static_cast<int>(std::to_string(schedule.ranks() - 1).size());
  const auto margin = [&](std::int32_t rank) { return fmt::format("  rank {:>{}}  ", rank, digits); };
  const int band =
      std::max(20, columns - static_cast<int>(margin(0).size() + std::to_string(schedule.microbatches).size()));
  const Scale scale = choose_scale(schedule, timed, band);
  const int bands = std::max(1, divide_up(scale.columns, band));
  const int width = divide_up(scale.columns, bands);
  const std::int32_t hidden = schedule.ranks() - kMostRanksShown;

  std::vector<std::string> parts(bands);
  for (std::int32_t rank = 0; rank < schedule.ranks(); ++rank) {
    if (hidden > 0 && rank == kMostRanksShown / 2) {
      parts.front() += fmt::format("  ({} not shown)\n", hidden);
      rank += hidden;
    }
    std::string line = draw_row(schedule, rank, timed[rank], scale);
    for (std::string& part : parts) part += margin(rank) + take_band(line, width) + "\n";
  }
  std::string picture;
  for (const std::string& part : parts) picture += part + "\n";
  return picture + legend(schedule, scale.numbered);
}

}  // namespace meshwright
