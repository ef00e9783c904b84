#include "sim/predict/train_summary.h"

#include <algorithm>
#include <cmath>

#include "model/training/footprint.h"

namespace meshwright {
namespace {

void add_memory(const Plan& plan, const Cluster& cluster, Value& summary) {
  const TrainingFootprint footprint = training_footprint(plan, cluster);
  summary.set("fits", footprint.fits());
  summary.set("peak_bytes", footprint.peak_bytes());
  summary.set("stage_peak_bytes", Value::list(footprint.reserved));
  summary.set("fullest_stage", footprint.fullest);
  summary.set("spare_bytes", footprint.spare_bytes);
  if (footprint.host_bytes > 0) {
    summary.set("host_bytes", footprint.host_bytes);
    summary.set("spare_host_bytes", footprint.spare_host_bytes);
  }
  Value stages = Value::list();
  for (std::size_t rank = 0; rank < footprint.live.size(); ++rank) {
    const MemoryUse& live = footprint.live[rank];
    const std::int64_t state =
        live[BufferKind::kParameter] + live[BufferKind::kGradient] + live[BufferKind::kOptimizer];
    stages.push(Value::map({{"parameters", live[BufferKind::kParameter]},
                            {"gradients", live[BufferKind::kGradient]},
                            {"optimizer", live[BufferKind::kOptimizer]},
                            {"activations", live.total() - state},
                            {"allocator", footprint.reserved[rank] - live.total()},
                            {"overhead", footprint.overhead_bytes}}));
  }
  summary.set("stage_memory", std::move(stages));
}

/// The mean over ranks, so that the parts sum to the step.
Value breakdown(const Plan& plan, const Simulation& simulation) {
  Value parts = Value::map({{"compute", 0.0}, {"bubble", 0.0}, {"optimizer", 0.0}});
  for (const RankTime& ranks : simulation.classes) {
    const double share = static_cast<double>(ranks.ranks.size()) / plan.ranks();
    for (const RankTime::Part& part : ranks.parts) {
      const std::string name = part.name == "idle" ? "bubble" : part.name;
      parts.set(name, parts[name].number() + share * part.seconds);
    }
  }
  return parts;
}

/// A rank is busy in all its collectives too. Only waiting, and transfers between stages, make the bubble.
double bubble(const Simulation& simulation) {
  double busy_s = 0, span_s = 0;
  for (const RankTime& ranks : simulation.classes) {
    double working_s = 0, sharding_s = 0;
    for (const RankTime::Part& part : ranks.parts) {
      if (part.name != "idle" && part.name != "pp") working_s += part.seconds;
      if (part.name == "dp" || part.name == "host") sharding_s += part.seconds;
    }
    busy_s = std::max(busy_s, working_s);
    // Weights may be gathered before the first kernel or after the last.
    span_s = std::max(span_s, std::min(ranks.last_end_s - ranks.first_start_s + sharding_s, simulation.time_s));
  }
  return span_s > busy_s ? 1 - busy_s / span_s : 0.0;
}

}  // namespace

void add_budget(const Plan& plan, double step_s, Value& summary) {
  const Value& budget = plan.facts["budget"];
  if (budget.is_null()) return;
  const double hours = std::ceil(budget["tokens"].number() / plan.facts["tokens"].number()) * step_s / 3600;
  summary.set("days", hours / 24);
  summary.set("gpu_hours", hours * plan.ranks());
  if (const double price = budget["gpu_hour_price"].number(); price > 0)
    summary.set("cost", hours * plan.ranks() * price);
}

double model_flops_utilization(const Plan& plan, const Cluster& cluster, double step_s) {
  // As is usual, fp8 is held against the 16-bit peak.
  const double peak =
      cluster.device.peak_flops(plan.facts["precision"].text() == "fp32" ? DType::kFloat32 : DType::kBFloat16);
  return step_s * peak > 0 ? plan.facts["model_flops"].number() / (step_s * peak * plan.ranks()) : 0.0;
}

void summarize_training(const Plan& plan, const Cluster& cluster, Prediction& prediction) {
  Value& summary = prediction.summary;
  const double step_s = prediction.simulation.time_s;
  summary.set("tokens_per_s", step_s > 0 ? plan.facts["tokens"].number() / step_s : 0.0);
  summary.set("mfu", model_flops_utilization(plan, cluster, step_s));
  summary.set("bubble", bubble(prediction.simulation));
  summary.set("breakdown", breakdown(plan, prediction.simulation));
  add_memory(plan, cluster, summary);
  add_budget(plan, step_s, summary);
  summary.set("notes", plan.facts["notes"]);
}

}  // namespace meshwright
