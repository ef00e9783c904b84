#include "sim/search/description.h"

#include <algorithm>
#include <cmath>

#include "model/base/text.h"
#include "model/base/units.h"
#include "model/training/planner.h"
#include "sim/kinds/train.h"
#include "sim/predict/prediction.h"

namespace meshwright::search {
namespace {

/// Parts of a step that differ by less than this share of the largest difference go unmentioned.
constexpr double kWorthMention = 0.2;
constexpr std::size_t kMostMentioned = 3;

Value choices_of(const TrainJob& job, const Candidate& candidate) {
  const Value keys = layout_keys(job);
  const Value& parallel = keys["parallel"];
  Value choices = Value::map();
  for (const std::string_view degree : {"dp", "tp", "pp", "cp", "ep"}) choices.set(degree, parallel[degree]);
  for (const std::string_view degree : {"etp", "shard"}) {
    if (parallel.contains(degree)) choices.set(degree, parallel[degree]);
  }
  const Value* split = candidate.split;
  choices.merge(Value::map({{"micro", job.batch.micro},
                            {"schedule", job.parallel.pp > 1 ? candidate.pipeline->outline.name : "none"},
                            {"chunks", candidate.pipeline->chunks},
                            {"split", split == nullptr   ? "default"
                                      : split->is_text() ? split->text()
                                                         : "given"},
                            {"zero", job.parallel.zero},
                            {"sequence_parallel", job.parallel.sequence_parallel},
                            {"recompute", job.recompute.layers ? format_count(*job.recompute.layers, "layer")
                                                               : std::string(name_of(job.recompute.kind))},
                            {"offload", parallel.contains("offload") ? parallel["offload"].text() : "none"}}));
  return choices;
}

std::string phrase(const std::string& key, const Value& value) {
  if (key == "sequence_parallel") return value.flag() ? "sequence parallel" : "no sequence parallel";
  if (key == "chunks") return format_count(value.integer(), "chunk");
  if (key == "schedule" && value.text() != "none") return value.text();
  return fmt::format("{} {}", key, value.is_text() ? value.text() : std::to_string(value.integer()));
}

std::string name_of_choices(const Value& choices) {
  std::vector<std::string> parts;
  for (const std::string& key : choices.keys()) {
    const Value& value = choices[key];
    const bool usual = value.is_text() ? value.text() == "none" || value.text() == "default"
                       : key == "zero" || key == "sequence_parallel" ? value.integer() == 0
                                                                     : value.integer() == 1 && key != "micro";
    if (!usual) parts.push_back(phrase(key, value));
  }
  return join(parts, ", ");
}

std::string part_name(const std::string& part) {
  if (part == "compute" || part == "optimizer") return part == "compute" ? "compute" : "the optimizer";
  if (part == "framework") return "waiting for the framework";
  return part == "bubble" ? "waiting" : fmt::format("exposed {} traffic", part);
}

std::string time_differences(const Value& winner, const Value& other) {
  Value parts = winner;
  parts.merge(other);
  std::vector<std::pair<double, std::string>> gains;
  for (const std::string& part : parts.keys()) gains.emplace_back(other[part].number() - winner[part].number(), part);
  std::stable_sort(gains.begin(), gains.end(),
                   [](const auto& a, const auto& b) { return std::abs(a.first) > std::abs(b.first); });
  std::vector<std::string> less, more;
  for (std::size_t i = 0; i < std::min(gains.size(), kMostMentioned); ++i) {
    const auto& [gain_s, part] = gains[i];
    if (std::abs(gain_s) < kWorthMention * std::abs(gains.front().first)) break;
    (gain_s > 0 ? less : more)
        .push_back(fmt::format("{} {} on {}", format_seconds(std::abs(gain_s)), gain_s > 0 ? "less" : "more",
                               part_name(part)));
  }
  return join(less, " and ") + (less.empty() || more.empty() ? "" : ", for ") + join(more, " and ");
}

}  // namespace

FoundLayout describe(const LayoutSpace& space, const Candidate& candidate, const Plan& plan,
                     const TrainingFootprint& footprint, double time_s) {
  const TrainJob job = space.job_of(candidate);
  FoundLayout layout{.job = space.choices().rest,
                     .choices = choices_of(job, candidate),
                     .time_s = time_s,
                     .mfu = model_flops_utilization(plan, space.cluster(), time_s),
                     .tokens_per_s = tokens_per_second(plan, time_s),
                     .peak_bytes = footprint.peak_bytes(),
                     .spare_bytes = footprint.spare_host_bytes < 0 && footprint.spare_bytes >= 0
                                        ? footprint.spare_host_bytes
                                        : footprint.spare_bytes};
  layout.time_range_s = range_around(time_s, uncertainty_of(job, space.cluster()).time_error);
  layout.name = name_of_choices(layout.choices);
  if (const std::optional<BudgetCost> budget = budget_cost(plan, time_s)) layout.budget = to_value(*budget);
  layout.job.set("kind", "train");
  layout.job.merge(layout_keys(job));
  if (layout.job["pipeline"].size() == 0) layout.job.erase("pipeline");
  return layout;
}

std::string explain_lead(const LayoutSpace& space, const Candidate& winner, const Candidate& runner_up,
                         CancelToken cancel) {
  const auto summary_of = [&](const Candidate& candidate) {
    const Plan plan = plan_training(space.job_of(candidate), {space.cluster(), space.cost(), false, cancel});
    return to_value(predict(plan, space.cluster(), {.trace = false, .cancel = cancel}));
  };
  const Value first = summary_of(winner), second = summary_of(runner_up);
  const Value ours = choices_of(space.job_of(winner), winner), theirs = choices_of(space.job_of(runner_up), runner_up);
  std::vector<std::string> own, other;
  for (const std::string& key : ours.keys()) {
    if (ours[key] == theirs[key]) continue;
    const bool of_pipeline = key == "schedule" || key == "chunks" || key == "split";
    if (!of_pipeline || ours["pp"].integer() > 1) own.push_back(phrase(key, ours[key]));
    if (!of_pipeline || theirs["pp"].integer() > 1) other.push_back(phrase(key, theirs[key]));
  }
  const std::string change =
      own.empty() ? "With its own split" : fmt::format("With {} in place of {}", join(own, ", "), join(other, ", "));
  const double lead_s = second["time_s"].number() - first["time_s"].number();
  if (lead_s <= 0) return change + ", the winner is as fast as the runner-up and needs no more memory.";
  return fmt::format("{}, the winner is {} ahead of the runner-up: it spends {}.", change, format_seconds(lead_s),
                     time_differences(first["breakdown"], second["breakdown"]));
}

}  // namespace meshwright::search
