#include "sim/search/quick_bound.h"

#include <algorithm>

#include "model/base/document.h"
#include "model/base/text.h"

namespace meshwright::search {
namespace {

using namespace training;

/// These order their actions by the layers' times, so only their placement is known beforehand.
bool depends_on_times(const Field& schedule) {
  if (!schedule || read_schedule_file(schedule)) return false;
  const std::string name = make_schedule({.name = schedule.text()}).name;
  return name == "auto" || name == "zb-v";
}

void note_fullest_moment(const std::vector<Action>& row, std::vector<std::int32_t>& in_flight) {
  const auto change = [](const Action& action) {
    return action.phase == Phase::kForward ? 1 : action.phase == Phase::kBackwardWeight ? 0 : -1;
  };
  std::size_t fullest = 0;
  std::int32_t held = 0, most = 0;
  for (std::size_t i = 0; i < row.size(); ++i) {
    held += change(row[i]);
    if (held > most) std::tie(most, fullest) = std::pair(held, i);
  }
  for (std::size_t i = 0; i <= fullest; ++i) in_flight[row[i].stage] += change(row[i]);
}

ScheduleOutline outline_schedule(const Field& options, std::int32_t ranks, std::int32_t microbatches) {
  const Schedule schedule = read_schedule(options, ranks, depends_on_times(options["schedule"]) ? 1 : microbatches);
  if (std::int64_t{schedule.stages()} * microbatches > kMostPipelinePasses)
    options["schedule"].fail("{} stages times {} microbatches is too many", schedule.stages(), microbatches);
  ScheduleOutline outline{schedule.name, schedule.rank_of_stage, false, std::vector<std::int32_t>(schedule.stages())};
  for (const std::vector<Action>& row : schedule.rows) {
    note_fullest_moment(row, outline.in_flight);
    for (const Action& action : row) outline.split_backward |= action.phase == Phase::kBackwardWeight;
  }
  return outline;
}

}  // namespace

ScheduleOutline Outlines::of(const Value& options, std::int32_t ranks, std::int32_t microbatches) {
  const std::tuple key(to_json(options), ranks, microbatches);
  std::unique_lock lock(mutex_);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  lock.unlock();
  const ScheduleOutline outline = outline_schedule(Field(options, "pipeline"), ranks, microbatches);
  lock.lock();
  return known_.emplace(key, outline).first->second;
}

// Nothing starts on a stage until a microbatch has come through the stages before it, and after the stage's last whole
// backward pass one must still go back through them. Between the two lies all the work of the stage, and if it is its
// rank's first, all the work of the rank.
std::vector<Bound> quick_bounds(const StepContext& step_context, const LowerBounds& lower_bounds,
                                const ScheduleOutline& outline, const std::vector<LayerBound>& stages,
                                std::size_t shardings) {
  const auto microbatches = static_cast<double>(step_context.job.microbatches());
  const std::size_t ranks = step_context.job.parallel.pp;
  std::vector<double> starts(ranks, -1), ops(ranks), bytes(ranks * shardings);
  std::vector<std::array<double, 3>> busy(ranks);
  // Frozen layers at the start take no gradient, and so need not wait for one.
  const bool returns = !outline.split_backward && !step_context.job.lora && step_context.network().is_language_model();
  double ahead_s = 0, seconds = 0;
  for (std::size_t stage = 0; stage < stages.size(); ++stage) {
    const LayerBound& bound = stages[stage];
    const std::int32_t rank = outline.rank_of_stage[stage];
    const std::array<double, 3> work_s = bound.microbatch_s(step_context.overlaps_dispatch());
    std::ranges::transform(busy[rank], work_s, busy[rank].begin(), std::plus());
    if (starts[rank] < 0) starts[rank] = ahead_s;
    ops[rank] += microbatches * bound.ops;
    seconds = std::max({seconds, ahead_s + microbatches * std::ranges::max(work_s),
                        starts[rank] + microbatches * std::ranges::max(busy[rank]), lower_bounds.of_issue(ops[rank])});
    ahead_s += bound.forward_s() + (returns ? bound.backward_s() : 0);
    for (std::size_t i = 0; i < shardings; ++i)
      bytes[i * ranks + rank] += bound.held * outline.in_flight[stage] + bound.state[i];
  }
  std::vector<Bound> bounds;
  for (std::size_t i = 0; i < shardings; ++i)
    bounds.push_back(
        safe_bound(seconds, std::ranges::max(std::span(bytes).subspan(i * ranks, ranks)), step_context.framework()));
  return bounds;
}

}  // namespace meshwright::search
