#include "model/frameworks/export.h"

#include <algorithm>

#include "model/base/text.h"
#include "model/base/units.h"
#include "model/frameworks/common/targets.h"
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
  void (*limit)(exchange::Limits&);
  std::string (*write)(Handover&);
};

/// A profile's usual target is the first that it stands for.
const std::vector<Target> kTargets = {{"megatron",
                                       "Megatron-LM d98e8a6 (August 2026)",
                                       "pretrain.sh",
                                       {"megatron-core", "megatron-lm"},
                                       exchange::limit_megatron,
                                       exchange::write_megatron},
                                      {"torchtitan-0.3",
                                       "torchtitan 0.3.0",
                                       "recipe.py",
                                       {"torchtitan"},
                                       exchange::limit_torchtitan_3,
                                       exchange::write_torchtitan_3},
                                      {"torchtitan-0.4",
                                       "torchtitan 0.4.0",
                                       "recipe.py",
                                       {"torchtitan"},
                                       exchange::limit_torchtitan_4,
                                       exchange::write_torchtitan_4},
                                      {"torchtitan",
                                       "torchtitan 0.2.2",
                                       "train.toml",
                                       {"torchtitan", "fsdp"},
                                       exchange::limit_torchtitan_toml,
                                       exchange::write_torchtitan_toml},
                                      {"paddle",
                                       "PaddlePaddle 3.3.1",
                                       "parallel_config.py",
                                       {"paddle", "paddle-group-sharded"},
                                       exchange::limit_paddle,
                                       exchange::write_paddle},
                                      {"deepspeed",
                                       "DeepSpeed 0.20.3",
                                       "ds_config.json",
                                       {"deepspeed", "megatron-deepspeed"},
                                       exchange::limit_deepspeed,
                                       exchange::write_deepspeed},
                                      {"accelerate",
                                       "Accelerate with TRL, PEFT and DeepSpeed 0.20.3",
                                       "finetune.sh",
                                       {"deepspeed"},
                                       exchange::limit_accelerate,
                                       exchange::write_accelerate},
                                      {"pytorch-csv", "PyTorch 2.16", "schedule.csv", {}, nullptr, nullptr}};

bool stands_for(const Target& target, std::string_view framework) {
  return std::find(target.frameworks.begin(), target.frameworks.end(), framework) != target.frameworks.end();
}

const Target& usual_target(std::string_view framework) {
  return *std::find_if(kTargets.begin(), kTargets.end() - 1,
                       [&](const Target& target) { return stands_for(target, framework); });
}

void check_limits(const Target& target, exchange::Limits& layout) {
  if (layout.job.parallel.pp == 1) {
    layout.refuse_if(layout.chunks > 1, "pipeline.chunks", "they need a pipeline");
    const bool reorders = layout.schedule == "gpipe" || layout.schedule == "auto" || layout.schedule.starts_with("zb");
    layout.refuse_if(reorders, "pipeline.schedule", "it needs a pipeline");
  }
  target.limit(layout);
}

Handover handover_of(const Plan& plan, const TrainJob& job, const Cluster& cluster) {
  const auto& described = plan.description.get<TrainingDescription>();
  Handover layout{{job, described.schedule}, cluster, plan.job};
  const std::vector<Layer>& layers = job.network->layers;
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
  layout.chunks = std::ssize(layout.stages) / job.parallel.pp;
  if (layout.chunks == 1 && layout.schedule == "interleaved") layout.schedule = "1f1b";
  return layout;
}

void add_common_notes(const Plan& plan, const Target& target, Handover& layout) {
  const TrainJob& job = layout.job;
  for (const LayoutFault& fault : layout.cautions)
    layout.notes.push_back(fmt::format("{}: {}.", fault.key, fault.cause));
  if (!job.data.weights.empty() || !job.data.tokens.empty() || !job.data.resume.empty())
    layout.notes.emplace_back("The files under `data` are for `meshwright run`; give the framework its own.");
  if (job.batch.documents > 0)
    layout.notes.push_back(
        fmt::format("The prediction has documents of {} tokens, and attention within each.", job.batch.documents));
  if (!stands_for(target, job.framework.name)) {
    layout.notes.push_back(fmt::format("The job is predicted for {}; framework={} stands for this target.",
                                       job.framework.name, target.frameworks.front()));
  }
  if (!training_footprint(plan, layout.cluster).fits())
    layout.notes.push_back(
        fmt::format("This layout is predicted not to fit in the memory of {}.", layout.cluster.name));
}

/// The target has no setting for a key whose change leaves all that it writes as it was.
std::vector<std::string> unwritten_keys(const Plan& plan, const Target& target, const std::string& text,
                                        const Handover& layout) {
  std::vector<std::string> keys;
  const auto check = [&](bool given, std::string_view key, void (*change)(TrainJob&)) {
    if (!given) return;
    TrainJob changed = layout.job;
    change(changed);
    Handover other = handover_of(plan, changed, layout.cluster);
    check_limits(target, other);
    if (target.write(other) == text && other.notes == layout.notes && other.cautions.size() == layout.cautions.size())
      keys.emplace_back(key);
  };
  const TrainJob& job = layout.job;
  const bool experts = job.network->experts() > 0;
  check(job.mtp > 0, "mtp", [](TrainJob& other) { other.mtp = 0; });
  check(layout.given.contains("attention") && !job.flash_attention, "attention",
        [](TrainJob& other) { other.flash_attention = true; });
  check(job.cuda_graphs.any(), "cuda_graphs", [](TrainJob& other) { other.cuda_graphs = {}; });
  check(experts && job.moe.aux_loss > 0, "moe.aux_loss", [](TrainJob& other) { other.moe.aux_loss *= 2; });
  check(experts && job.moe.capacity, "moe.capacity",
        [](TrainJob& other) { other.moe.capacity = 2 * other.moe.capacity.value_or(1); });
  return keys;
}

/// A sentence that names the targets that can express the job, if any can.
std::string able_targets(const Plan& plan, const TrainJob& job, const Cluster& cluster) {
  std::vector<std::string> names;
  for (const Target& target : kTargets) {
    if (target.write == nullptr) continue;
    Handover layout = handover_of(plan, job, cluster);
    try {
      check_limits(target, layout);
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

std::vector<std::string> export_targets() {
  std::vector<std::string> names;
  names.reserve(kTargets.size());
  for (const Target& target : kTargets) names.emplace_back(target.name);
  return names;
}

std::string usual_export_target(std::string_view framework, bool lora) {
  return lora && framework == "deepspeed" ? "accelerate" : std::string(usual_target(framework).name);
}

bool has_export_target(std::string_view framework) { return usual_export_target(framework) != kTargets.back().name; }

std::vector<LayoutFault> layout_limits(const TrainJob& job, std::string_view schedule, std::int64_t chunks) {
  exchange::Limits layout{job, std::string(chunks == 1 && schedule == "interleaved" ? "1f1b" : schedule), chunks};
  if (const Target& target = usual_target(job.framework.name); target.limit != nullptr) check_limits(target, layout);
  layout.refusals.insert(layout.refusals.end(), layout.cautions.begin(), layout.cautions.end());
  return std::move(layout.refusals);
}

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
  const TrainJob job = read_train_job(Field(plan.job));
  Handover layout = handover_of(plan, job, cluster);
  check_limits(target, layout);
  exported.text = target.write(layout);
  if (!layout.refusals.empty()) {
    std::vector<std::string> causes;
    for (const LayoutFault& fault : layout.refusals) causes.push_back(fmt::format("{}: {}", fault.key, fault.cause));
    throw InputError("{} cannot express this job. {}.{}", target.version, join(causes, ". "),
                     able_targets(plan, job, cluster));
  }
  for (const std::string& key : unwritten_keys(plan, target, exported.text, layout))
    layout.notes.push_back(fmt::format("{} is not in these settings, so your own code must see to it.", key));
  add_common_notes(plan, target, layout);
  exported.notes = std::move(layout.notes);
  return exported;
}

}  // namespace meshwright
