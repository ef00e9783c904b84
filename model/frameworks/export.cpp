#include "model/frameworks/export.h"

#include <algorithm>
#include <cmath>

#include "model/base/text.h"
#include "model/base/units.h"
#include "model/frameworks/common/handover.h"
#include "model/pipeline/planned_schedule.h"
#include "model/pipeline/schedule_csv.h"
#include "model/training/description.h"
#include "model/training/footprint.h"

namespace meshwright {
namespace {

using exchange::Handover;

struct Target {
  std::string_view name, version, file_name;
  /// The profiles that stand for it.
  std::vector<std::string_view> frameworks;
  std::string (*write)(Handover&);
};

const std::vector<Target> kTargets = {
    {"megatron",
     "Megatron-LM 000c4ac (2025)",
     "pretrain.sh",
     {"megatron-core", "megatron-lm"},
     exchange::write_megatron},
    {"torchtitan", "torchtitan 0.2.2", "train.toml", {"fsdp"}, exchange::write_torchtitan},
    {"paddle", "PaddlePaddle 3.3.1", "parallel_config.py", {"paddle"}, exchange::write_paddle},
    {"deepspeed", "DeepSpeed 0.20.3", "ds_config.json", {"megatron-deepspeed"}, exchange::write_deepspeed},
    {"pytorch-csv", "PyTorch 2.16", "schedule.csv", {}, nullptr}};

bool stands_for(const Target& target, std::string_view framework) {
  return std::find(target.frameworks.begin(), target.frameworks.end(), framework) != target.frameworks.end();
}

Handover handover_of(const Plan& plan, const Cluster& cluster) {
  const auto& described = plan.description.get<TrainingDescription>();
  Handover layout{read_train_job(Field(plan.job)), cluster, described.schedule};
  const std::vector<Layer>& layers = layout.job.network->layers;
  std::size_t next = 0;
  for (const std::vector<std::string>& names : described.stages) {
    std::vector<const Layer*>& stage = layout.stages.emplace_back();
    for (const std::string& name : names) {
      if (next == layers.size() || layers[next].name != name)
        throw InputError("model: it has changed since the plan was made");
      stage.push_back(&layers[next++]);
    }
  }
  if (layout.stages.empty()) throw InputError("the plan does not list its stages");
  if (layout.chunks() == 1 && layout.schedule == "interleaved") layout.schedule = "1f1b";
  return layout;
}

void add_common_notes(const Plan& plan, const Target& target, Handover& layout) {
  const TrainJob& job = layout.job;
  if (!job.data.weights.empty() || !job.data.tokens.empty() || !job.data.resume.empty())
    layout.notes.emplace_back("The files under `data` are for `meshwright run`; give the framework its own.");
  if (!stands_for(target, job.framework.name)) {
    layout.notes.push_back(fmt::format("The job is predicted for {}; framework={} stands for this target.",
                                       job.framework.name, target.frameworks.front()));
  }
  if (!training_footprint(plan, layout.cluster).fits())
    layout.notes.push_back(
        fmt::format("This layout is predicted not to fit in the memory of {}.", layout.cluster.name));
}

/// A sentence that names the targets that can express the job, if any can.
std::string able_targets(const Plan& plan, const Cluster& cluster) {
  std::vector<std::string> names;
  for (const Target& target : kTargets) {
    if (target.write == nullptr) continue;
    Handover layout = handover_of(plan, cluster);
    try {
      target.write(layout);
    } catch (const InputError&) {
      continue;
    }
    if (layout.refusals.empty()) names.emplace_back(target.name);
  }
  return names.empty() ? "" : fmt::format(" --to {} can express it.", join(names, " or "));
}

std::string write_schedule(const Plan& plan) {
  const Schedule schedule = schedule_of_plan(plan).schedule;
  if (schedule.rows.empty()) throw InputError("a {} job has no pipeline schedule to export", plan.kind);
  std::string text = format_schedule_csv(schedule);
  parse_schedule_csv(text, "the plan's schedule");  // PyTorch needs every action, even of a stage that is frozen
  return text;
}

}  // namespace

namespace exchange {

std::vector<std::int64_t> Handover::blocks() const {
  std::vector<std::int64_t> counts;
  counts.reserve(stages.size());
  for (const std::vector<const Layer*>& stage : stages) {
    counts.push_back(std::count_if(stage.begin(), stage.end(),
                                   [](const Layer* layer) { return layer->kind == Layer::Kind::kBlock; }));
  }
  return counts;
}

std::int64_t Handover::steps() const {
  const double steps = std::ceil(job.budget.tokens / static_cast<double>(job.batch.global * job.batch.seq));
  return job.data.steps.value_or(static_cast<std::int64_t>(std::min(steps, 1e18)));
}

bool Handover::has_replicas() const { return job.parallel.dp > 1 || job.parallel.cp > 1; }

void Handover::refuse_if(bool unable, std::string_view key, std::string_view cause) {
  if (unable) refusals.push_back(fmt::format("{}: {}", key, cause));
}

bool Handover::has_order(const std::vector<Axis>& order) const {
  const Parallelism& parallel = job.parallel;
  const auto used = [sizes = std::array{parallel.tp, parallel.cp, parallel.dp, parallel.pp}](std::vector<Axis> axes) {
    std::erase_if(axes, [&](Axis axis) { return sizes[static_cast<int>(axis)] == 1; });
    return axes;
  };
  return used(parallel.order) == used(order);
}

}  // namespace exchange

std::vector<std::string> export_targets() {
  std::vector<std::string> names;
  names.reserve(kTargets.size());
  for (const Target& target : kTargets) names.emplace_back(target.name);
  return names;
}

std::string usual_export_target(std::string_view framework) {
  const auto found = std::find_if(kTargets.begin(), kTargets.end() - 1,
                                  [&](const Target& target) { return stands_for(target, framework); });
  return std::string(found->name);
}

bool has_export_target(std::string_view framework) { return usual_export_target(framework) != kTargets.back().name; }

Exported export_layout(const Plan& plan, const Cluster& cluster, std::string_view target_name) {
  const Value name(target_name);
  const Target& target = kTargets[Field(name, "--to").choice(export_targets())];
  Exported exported{std::string(target.name), std::string(target.version), std::string(target.file_name)};
  if (target.write == nullptr) {
    exported.text = write_schedule(plan);
    return exported;
  }
  if (plan.description.get_if<TrainingDescription>() == nullptr)
    throw InputError("{} takes a training job, and this is a {} job", target.name, plan.kind);
  Handover layout = handover_of(plan, cluster);
  exported.text = target.write(layout);
  if (!layout.refusals.empty())
    throw InputError("{} cannot express this job. {}.{}", target.version, join(layout.refusals, ". "),
                     able_targets(plan, cluster));
  add_common_notes(plan, target, layout);
  exported.notes = std::move(layout.notes);
  return exported;
}

}  // namespace meshwright
