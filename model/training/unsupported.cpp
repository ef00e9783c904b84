#include "model/training/unsupported.h"

#include <algorithm>

#include "model/base/text.h"
#include "model/pipeline/schedule.h"
#include "model/training/description.h"
#include "model/training/job/supports.h"

namespace meshwright {

PlannedPipeline pipeline_of(const Plan& plan) {
  const auto& described = plan.description.get<TrainingDescription>();
  const auto ranks = static_cast<std::int32_t>(plan.programs.size()) / plan.memory.programs_per_stage;
  return {described.schedule, static_cast<std::int32_t>(described.stages.size()) / ranks};
}

std::vector<std::string> unsupported_keys(const TrainJob& job, const PlannedPipeline& pipeline) {
  const Supports supports = read_supports(job.framework);
  const std::string& schedule = pipeline.schedule;
  std::vector<std::string> keys;
  for (const auto& key : {supports.refused_degree(job), supports.refused_sharding(job.parallel),
                          supports.refused_stages(job, schedule, pipeline.chunks)}) {
    if (key) keys.push_back(*key);
  }
  if (!supports.allows(job.recompute)) keys.emplace_back("recompute");
  const auto lists = [&](const std::vector<std::string>& names) {
    return std::count(names.begin(), names.end(), schedule) > 0;
  };
  if (job.parallel.pp > 1 && lists(schedule_names()) && !lists(supports.schedules))
    keys.emplace_back("pipeline.schedule");
  return keys;
}

std::string unsupported_note(const TrainJob& job, const std::string& key) {
  const Supports supports = read_supports(job.framework);
  const bool pipelined = job.parallel.pp > 1;
  std::vector<std::string> values;
  if (key == "parallel.zero") {
    for (const std::int32_t stage : pipelined ? supports.pipeline_zero : supports.zero)
      values.push_back(std::to_string(stage));
  }
  if (key == "parallel.cp_comm") values = supports.cp_comm;
  if (key == "pipeline.schedule") values = supports.schedules;
  if (key == "recompute") {
    values = supports.recompute;
    std::ranges::replace(values, "layers", "{layers: N}");
  }
  std::string advice = values.empty() ? "" : "; it takes " + join(values, ", ");
  if (key == "parallel.zero" && pipelined && !values.empty()) advice += " with a pipeline";
  if (key == "parallel.sequence_parallel" && !job.parallel.sequence_parallel) advice = "; with this tp it needs true";
  return fmt::format("{} cannot run this choice of {}{}.", job.framework.name, key, advice);
}

}  // namespace meshwright
