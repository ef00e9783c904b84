#include "sim/search/quick_bound.h"

#include <algorithm>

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

/// Device bytes that one parameter of a store takes on each rank, by the rules of state/buckets.cpp.
double bytes_a_parameter(const Setting& setting, Store store, std::int32_t zero, Offload offload) {
  const bool experts = store == Store::kExpert || store == Store::kFrozenExpert;
  const double shards = zero > 0 ? (experts ? setting.teams.experts : setting.teams.dense).shards.size : 1;
  const std::int32_t level = store == Store::kSame || store == Store::kPartial ? std::min(zero, 1) : zero;
  const auto weight = static_cast<double>(size_of(setting.job.dtype()));
  const auto gradient = static_cast<double>(size_of(setting.gradient_dtype()));
  double bytes = level < 3 ? weight : offload == Offload::kParameters ? 0 : weight / shards;
  if (!is_trained(store)) return bytes;
  bytes += level < 2 ? gradient : offload == Offload::kNone ? gradient / shards : 0;
  const double optimizer = setting.job.dtype() == DType::kFloat32 ? 8 : 12;
  return bytes + (offload == Offload::kNone ? optimizer / shards : 0);
}

}  // namespace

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

// Nothing starts on a stage until a microbatch has come through the stages before it, and after the stage's last whole
// backward pass one must still go back through them. Between the two lies all the work of the stage, and if it is its
// rank's first, all the work of the rank.
PipelineFloor::PipelineFloor(const Setting& setting, const Floors& floors, const LayerFloors& layers,
                             const ScheduleOutline& outline, const std::vector<LayerFloor>& stages)
    : setting_(setting), ranks_(setting.job.parallel.pp) {
  const auto microbatches = static_cast<double>(setting.job.microbatches());
  std::vector<double> ends(ranks_.size(), -1), ops(ranks_.size());
  double ahead_s = 0;
  for (std::size_t stage = 0; stage < stages.size(); ++stage) {
    const LayerFloor& floor = stages[stage];
    const std::int32_t rank = outline.rank_of_stage[stage];
    const double forward_s = layers.pass_seconds(floor, Phase::kForward);
    const double backward_s = layers.pass_seconds(floor, Phase::kBackward);
    const double work_s = microbatches * (forward_s + backward_s);
    ends[rank] = (ends[rank] < 0 ? ahead_s : ends[rank]) + work_s;
    ops[rank] += microbatches * floor.ops;
    seconds_ = std::max({seconds_, ahead_s + work_s, ends[rank], floors.of_issue(ops[rank])});
    // Frozen layers at the start take no gradient, and so need not wait for one.
    const bool returns = !outline.split_backward && !setting.job.lora && setting.network().is_language_model();
    ahead_s += forward_s + (returns ? backward_s : 0);
    ranks_[rank].held += floor.held * outline.in_flight[stage];
    for (int store = 0; store < kStores; ++store) ranks_[rank].elements[store] += floor.elements[store];
  }
}

Bound PipelineFloor::with(std::int32_t zero, Offload offload) const {
  std::array<double, kStores> rates{};
  for (int store = 0; store < kStores; ++store)
    rates[store] = bytes_a_parameter(setting_, static_cast<Store>(store), zero, offload);
  double most = 0;
  for (const Load& load : ranks_) {
    double bytes = load.held;
    for (int store = 0; store < kStores; ++store) bytes += load.elements[store] * rates[store];
    most = std::max(most, bytes);
  }
  return safe_bound(seconds_, most, setting_.framework());
}

}  // namespace meshwright::search
