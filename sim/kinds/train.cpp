#include "sim/kinds/train.h"

#include <algorithm>
#include <cmath>

#include "model/training/footprint.h"
#include "model/training/job/measured.h"
#include "model/training/planner.h"
#include "sim/kinds/kinds.h"
#include "sim/kinds/train_form.h"

namespace meshwright {
namespace {

void add_memory(const Plan& plan, const Cluster& cluster, TrainingPrediction& figures) {
  const TrainingFootprint& footprint = figures.footprint = training_footprint(plan, cluster);
  figures.fits = footprint.fits();
  figures.peak_bytes = footprint.peak_bytes();
  figures.stage_peak_bytes = footprint.reserved;
  figures.fullest_stage = footprint.fullest;
  figures.spare_bytes = footprint.spare_bytes;
  if (footprint.host_bytes > 0) {
    figures.host_bytes = footprint.host_bytes;
    figures.spare_host_bytes = footprint.spare_host_bytes;
  }
  for (std::size_t rank = 0; rank < footprint.live.size(); ++rank) {
    const MemoryUse& live = footprint.live[rank];
    const std::int64_t state =
        live[BufferKind::kParameter] + live[BufferKind::kGradient] + live[BufferKind::kOptimizer];
    figures.stage_memory.push_back({.parameters = live[BufferKind::kParameter],
                                    .gradients = live[BufferKind::kGradient],
                                    .optimizer = live[BufferKind::kOptimizer],
                                    .activations = live.total() - state,
                                    .allocator = footprint.reserved[rank] - live.total(),
                                    .overhead = footprint.overhead_bytes});
  }
}

/// The mean over ranks, so that the parts sum to the step.
Named<double> breakdown(const Plan& plan, const Simulation& simulation) {
  Named<double> parts = {{"compute", 0}, {"bubble", 0}, {"optimizer", 0}};
  for (const RankTime& ranks : simulation.classes) {
    const double share = static_cast<double>(ranks.ranks.size()) / plan.ranks();
    for (const RankTime::Part& part : ranks.parts) {
      const std::string name = part.name == "idle" ? "bubble" : part.name;
      const auto known = std::ranges::find(parts, name, &Named<double>::value_type::first);
      (known != parts.end() ? *known : parts.emplace_back(name, 0)).second += share * part.seconds;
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

void add_measured(const Plan& plan, const Cluster& cluster, double time_s, TrainingPrediction& figures) {
  const MeasuredStep step = read_measured_step(Field(plan.job)["measured"]);
  if (!step.time_s && !step.peak_bytes) return;
  BesideMeasured& beside =
      figures.measured.emplace(BesideMeasured{.time_s = step.time_s, .peak_bytes = step.peak_bytes});
  if (step.time_s) {
    beside.time_error = time_s / *step.time_s - 1;
    beside.mfu = model_flops_utilization(plan, cluster, *step.time_s);
  }
  if (step.peak_bytes)
    beside.peak_error = static_cast<double>(figures.peak_bytes) / static_cast<double>(*step.peak_bytes) - 1;
}

TrainingPrediction predicted(const Plan& plan, const Cluster& cluster, const Simulation& simulation) {
  TrainingPrediction figures{.tokens_per_s = tokens_per_second(plan, simulation.time_s),
                             .mfu = model_flops_utilization(plan, cluster, simulation.time_s),
                             .bubble = bubble(simulation),
                             .breakdown = breakdown(plan, simulation),
                             .budget = budget_cost(plan, simulation.time_s),
                             .notes = plan.description.get<TrainingDescription>().notes};
  if (simulation.time_s > 0)
    figures.tflops_per_gpu =
        plan.description.get<TrainingDescription>().model_flops / simulation.time_s / plan.ranks() / 1e12;
  add_memory(plan, cluster, figures);
  if (const std::optional<Uncertainty>& uncertainty = plan.description.get<TrainingDescription>().uncertainty) {
    figures.time_range_s = range_around(simulation.time_s, uncertainty->time_error);
    figures.peak_range_bytes = range_around(figures.peak_bytes, uncertainty->memory_error);
    figures.range_basis = uncertainty->basis;
  }
  add_measured(plan, cluster, simulation.time_s, figures);
  return figures;
}

TrainingMeasurement measured(const Plan& plan, const Cluster& /*cluster*/, const Observed& run) {
  TrainingMeasurement figures{.tokens_per_s = tokens_per_second(plan, run.time_s)};
  if (const auto losses = run.outputs.find("loss"); losses != run.outputs.end()) figures.losses = losses->second;
  return figures;
}

}  // namespace

JobKind train_kind() {
  return {.name = "train",
          .marks = {"model", "batch", "parallel"},
          .plan = plan_train_job,
          .description = &read_record<TrainingDescription>,
          .predicted = predicted,
          .measured = measured,
          .check = JobKind::Check::kOneRank,
          .trains = true,
          .form = training_form,
          .usual_sweep = {"batch.micro=1,2,4", "recompute=none,selective,full"},
          .gallery_place = 0,
          .emblem = {"0000", "1111", "2222", "3333"}};
}

double tokens_per_second(const Plan& plan, double step_s) {
  return step_s > 0 ? static_cast<double>(plan.description.get<TrainingDescription>().tokens) / step_s : 0;
}

double model_flops_utilization(const Plan& plan, const Cluster& cluster, double step_s) {
  const auto& described = plan.description.get<TrainingDescription>();
  // As is usual, fp8 is held against the 16-bit peak.
  const double peak = cluster.device.peak_flops(described.precision == "fp32" ? DType::kFloat32 : DType::kBFloat16);
  return step_s * peak > 0 ? described.model_flops / (step_s * peak * plan.ranks()) : 0.0;
}

std::optional<BudgetCost> budget_cost(const Plan& plan, double step_s) {
  const auto& described = plan.description.get<TrainingDescription>();
  if (!described.budget) return std::nullopt;
  double hours = std::ceil(described.budget->tokens / static_cast<double>(described.tokens)) * step_s / 3600;
  std::optional<Goodput> failures;
  if (const std::optional<FailureCosts>& costs = described.budget->failures; costs && step_s > 0) {
    constexpr double kLeastGoodput = 1e-9;  // keeps the days finite
    const std::int64_t steps = best_interval(*costs, step_s);
    failures = {*costs, steps, std::max(goodput(*costs, static_cast<double>(steps) * step_s), kLeastGoodput)};
    hours /= failures->goodput;
  }
  BudgetCost cost{.days = hours / 24, .gpu_hours = hours * plan.ranks(), .failures = failures};
  if (described.budget->gpu_hour_price > 0) cost.cost = cost.gpu_hours * described.budget->gpu_hour_price;
  return cost;
}

}  // namespace meshwright
