#include "cli/run/training.h"

#include <cmath>

#include "cli/job_input.h"
#include "model/base/units.h"

namespace meshwright::cli {
namespace {

std::optional<double> loss_of(const StepResult& step) {
  const auto found = step.outputs.find("loss");
  return found == step.outputs.end() ? std::nullopt : std::optional(found->second.at(0));
}

}  // namespace

std::string training_status(const Plan& plan, const StepResult& step) {
  const auto loss = loss_of(step);
  if (loss && !std::isfinite(*loss))
    throw RunError("the loss of step {} is {}, which is not finite", step.index + 1, *loss);
  return fmt::format("{}, {} tokens a second", loss ? fmt::format(", loss {:.4f}", *loss) : "",
                     format_count(std::llround(plan.facts["tokens"].number() / step.seconds)));
}

Value training_summary(const Plan& plan, const Measurement& measurement) {
  Value losses;
  for (const StepResult& step : measurement.steps) {
    if (const auto loss = loss_of(step)) losses.push(*loss);
  }
  return Value::map({{"losses", losses}, {"tokens_per_s", plan.facts["tokens"].number() / measurement.time_s}});
}

TrainingVerdict check_against_one_rank(Session& session, const Plan& plan, std::int64_t steps,
                                       const Measurement& measurement) {
  Value job = plan.job;
  for (const char* key : {"parallel", "pipeline", "recompute", "gpus"}) job.erase(key);
  const Measurement alone = session.run(plan_input({.job = job}, true).plan, {.steps = steps, .warm_ups = 0});
  // Layouts add the same numbers in different orders, so they differ by rounding.
  const double tolerance = parse_dtype(job["precision"].text()) == DType::kFloat32 ? 1e-4 : 2e-2;
  double worst = 0;
  for (std::int64_t i = 0; i < steps; ++i) {
    const double ours = loss_of(measurement.steps[i]).value_or(NAN), theirs = loss_of(alone.steps[i]).value_or(NAN);
    if (!(std::abs(ours - theirs) <= tolerance)) {
      return {false, fmt::format("the loss of step {} is {:.6f}, but {:.6f} on one rank; {} is allowed", i + 1, ours,
                                 theirs, tolerance)};
    }
    worst = std::max(worst, std::abs(ours - theirs));
  }
  return {true, fmt::format("the losses are within {:.1g} of the one-rank run's", worst)};
}

}  // namespace meshwright::cli
