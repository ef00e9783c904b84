#include "gui/models/step_lanes.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "api/compare.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "sim/timeline/projection.h"

namespace meshwright::gui {
namespace {

constexpr std::size_t kMostRanks = 8;

const StepSpan& step_numbered(const RankTimeline& rank, std::int64_t number) {
  const auto step = std::ranges::find(rank.steps, number, &StepSpan::number);
  return step != rank.steps.end() ? *step : rank.steps.front();
}

// Streams share a lane, so what an earlier slice covers is cut off.
void add_visible(Lane& lane, Slice slice) {
  slice.start = std::max(slice.start, lane.slices().empty() ? 0 : lane.slices().back().end);
  if (slice.end > slice.start) lane.add(slice);
}

void fill_row(StepLanes::Row& row, const StepSpan& step, Nanoseconds zero) {
  std::vector<Slice> transfers;
  for (OpIndex index = 0; index < std::ssize(row.source->slices); ++index) {
    const meshwright::Slice& slice = row.source->slices[index];
    if (slice.end <= step.start || slice.start >= step.end) continue;
    const auto part = [&](Nanoseconds start, Nanoseconds end) {
      return Slice{std::max(start, step.start) - zero, std::min(end, step.end) - zero, index,
                   static_cast<std::uint16_t>(slice.category)};
    };
    if (slice.category == Category::kCommunication) {
      add_visible(row.waits, part(slice.start, slice.start + slice.waited));
      transfers.push_back(part(slice.start + slice.waited, slice.end));
    } else {
      add_visible(slice.category == Category::kHost ? row.host : row.work, part(slice.start, slice.end));
    }
  }
  std::ranges::stable_sort(transfers, {}, &Slice::start);
  for (const Slice& transfer : transfers) add_visible(row.communication, transfer);
}

}  // namespace

std::vector<Rank> ranks_to_draw(const meshwright::Timeline& timeline, std::optional<Rank> slow) {
  std::vector<Rank> ranks;
  const std::size_t count = std::min(timeline.ranks.size(), kMostRanks);
  for (std::size_t i = 0; i < count; ++i)
    ranks.push_back(timeline.ranks[i * timeline.ranks.size() / count].ranks.front());
  if (slow && !ranks.empty() && std::ranges::count(ranks, *slow) == 0) ranks.back() = *slow;
  std::ranges::sort(ranks);
  return ranks;
}

StepLanes::StepLanes(std::string its_title, double its_step_s, SharedTimeline its_timeline,
                     const std::vector<Rank>& ranks)
    : title(std::move(its_title)), step_s(its_step_s), end_s(its_step_s), timeline(std::move(its_timeline)) {
  if (!timeline) return;
  for (const Rank rank : ranks) {
    const auto holds = [&](const RankTimeline& of) { return std::ranges::count(of.ranks, rank) > 0; };
    if (const auto found = std::ranges::find_if(timeline->ranks, holds); found != timeline->ranks.end())
      rows.push_back({rank, &*found});
  }
  if (rows.empty()) return;
  const auto distance = [&](const StepSpan& step) { return std::abs(seconds_of(step.end - step.start) - step_s); };
  const std::int64_t number = std::ranges::min(rows.front().source->steps, {}, distance).number;
  Nanoseconds zero = std::numeric_limits<Nanoseconds>::max();
  for (const Row& row : rows) zero = std::min(zero, step_numbered(*row.source, number).start);
  for (Row& row : rows) {
    const StepSpan& step = step_numbered(*row.source, number);
    // Ranks whose clocks could not be aligned may lie far apart.
    const Nanoseconds own_zero = seconds_of(step.start - zero) > 2 * step_s ? step.start : zero;
    fill_row(row, step, own_zero);
    end_s = std::max(end_s, seconds_of(step.end - own_zero));
  }
}

Walk walk_through(const Named<double>& parts) {
  Walk walk;
  for (const auto& [name, seconds] : parts) {
    walk.parts.push_back({name, 0, seconds, seconds});
    walk.second_s += seconds;
  }
  return walk;
}

BesideTrace::BesideTrace(const SharedAnalysis& analysis, const std::shared_ptr<const api::ImportedTrace>& trace) {
  const TrainingPrediction* training = analysis ? analysis->predicted<TrainingPrediction>() : nullptr;
  SharedTimeline planned;
  if (!trace) {
    const std::optional<double> measured_s = training && training->measured ? training->measured->time_s : std::nullopt;
    if (!measured_s) return;
    planned = std::make_shared<const meshwright::Timeline>(timeline_of(analysis->plan(), analysis->traced.trace));
    steps.emplace_back("predicted", analysis->time_s(), planned, ranks_to_draw(*planned, std::nullopt));
    steps.emplace_back("measured", *measured_s);
    const double change_s = *measured_s - analysis->time_s();
    walk = {analysis->time_s(), *measured_s, {{"not explained", 0, change_s, change_s}}};
    predicted = true;
    verdict = "A log gives only the step's time. Drop a profiler trace of this job to see where the difference lies.";
    return;
  }
  walk = walk_through(trace->report.breakdown);
  if (training != nullptr) {
    api::TraceComparison beside =
        api::compare_trace(*trace->timeline, analysis->simulated.job, analysis->simulated.prediction);
    planned = std::make_shared<const meshwright::Timeline>(std::move(beside.predicted));
    mismatch = beside.mismatch;
    predicted = beside.walk.has_value();
    walk = beside.walk.value_or(walk);
  }
  verdict = predicted ? walk.cause + " " + walk.advice : join(trace->report.findings, " ");
  const std::vector<Rank> ranks = ranks_to_draw(*trace->timeline, predicted ? walk.slow_rank : trace->report.slow_rank);
  if (predicted) steps.emplace_back("predicted", walk.first_s, planned, ranks);
  steps.emplace_back("measured", trace->report.time_s, trace->timeline, ranks);
}

}  // namespace meshwright::gui
