#include "gui/models/pipeline.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "api/plan.h"
#include "model/base/text.h"
#include "sim/kinds/pipeline.h"
#include "sim/kinds/train.h"

namespace meshwright::gui {
namespace {

std::vector<StagedLayer> staged_layers(const Analysis& analysis) {
  const TrainingDescription& described = *analysis.described<TrainingDescription>();
  const std::vector<std::string> blocks = api::block_names(analysis.plan());
  std::vector<StagedLayer> layers;
  for (int stage = 0; stage < std::ssize(described.stages); ++stage) {
    for (const std::string& name : described.stages[stage]) {
      layers.push_back({name, stage, std::ranges::count(blocks, name) > 0});
      for (const GlobalOutput& global : described.globals) {
        if (global.name == name) layers.back().global = &global;
      }
    }
  }
  return layers;
}

void add_costs(const Analysis& analysis, const PlannedSchedule& planned, std::vector<StagedLayer>& layers) {
  std::map<std::string, StagedLayer*> by_name;
  for (StagedLayer& layer : layers) by_name[layer.name] = &layer;
  std::vector<StagedLayer*> named;
  for (const std::string& name : analysis.plan().names) named.push_back(by_name[name]);
  for (const Rank rank : planned.ranks) {
    const RankTrace& times = analysis.traced.times(rank);
    const std::vector<ExecutedOp>& ops = analysis.traced.ops(rank);
    for (std::size_t index = 0; index < ops.size(); ++index) {
      const auto& [op, label] = ops[index];
      if (label.microbatch != 0 || label.name == kNone || named[label.name] == nullptr ||
          !std::holds_alternative<Kernel>(op->action))
        continue;
      StagedLayer& layer = *named[label.name];
      (label.phase == Phase::kForward ? layer.forward_s : layer.backward_s) +=
          to_seconds(times.end[index] - times.start[index]);
    }
  }
}

}  // namespace

PipelinePicture::PipelinePicture(const Analysis& analysis)
    : planned(schedule_of_plan(analysis.plan())), timetable(traced_timetable(planned, analysis.traced.trace)) {
  if (const auto* pipeline = analysis.predicted<PipelinePrediction>()) {
    schedule_name = analysis.described<PipelineDescription>()->schedule;
    bubble = pipeline->bubble;
  }
  const auto* training = analysis.predicted<TrainingPrediction>();
  if (training == nullptr) return;
  schedule_name = analysis.described<TrainingDescription>()->schedule;
  bubble = training->bubble;
  layers = staged_layers(analysis);
  stages = layers.empty() ? 0 : layers.back().stage + 1;
  add_costs(analysis, planned, layers);
}

std::vector<int> PipelinePicture::blocks_before() const {
  std::vector<int> totals(stages + 1);
  for (const StagedLayer& layer : layers) totals[layer.stage + 1] += layer.is_block ? 1 : 0;
  std::partial_sum(totals.begin(), totals.end(), totals.begin());
  return totals;
}

std::pair<int, int> PipelinePicture::split_range(int stage) const {
  const std::vector<int> totals = blocks_before();
  // The embedding and the head can each fill a stage alone.
  const auto is_end = [](const StagedLayer& layer) { return !layer.is_block && layer.backward_s > 0; };
  const int least = totals[stage - 1] + (stage == 1 && is_end(layers.front()) ? 0 : 1);
  const int most = totals[stage + 1] - (stage + 1 == stages && is_end(layers.back()) ? 0 : 1);
  return {std::min(least, totals[stage]), std::max(most, totals[stage])};
}

std::string PipelinePicture::split_spec(int stage, int blocks) const {
  std::vector<int> totals = blocks_before();
  totals[stage] = blocks;
  Shape counts;
  for (int at = 0; at < stages; ++at) counts.push_back(totals[at + 1] - totals[at]);
  return format_shape(counts);
}

}  // namespace meshwright::gui
