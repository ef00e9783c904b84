#include "api/run/training.h"

#include <algorithm>
#include <cmath>

#include "api/job.h"
#include "exec/launch/message.h"
#include "model/base/units.h"
#include "sim/kinds/train.h"

namespace meshwright::api {
namespace {

std::optional<double> loss_of(const StepResult& step) {
  const auto found = step.outputs.find("loss");
  return found == step.outputs.end() ? std::nullopt : std::optional(found->second.at(0));
}

// By tensor, then element. An element has a value for each rank that holds it.
using Samples = std::map<std::string, std::multimap<std::int64_t, double>>;

Samples samples_of(const Measurement& measurement) {
  Samples samples;
  for (const Value& rank : measurement.answers.at(0)) {
    for (const Value& tensor : rank.items()) {
      const auto indices = unpack<std::int64_t>(tensor["indices"]);
      const auto values = unpack<double>(tensor["values"]);
      for (std::size_t i = 0; i < indices.size(); ++i) samples[tensor["name"].text()].emplace(indices[i], values[i]);
    }
  }
  return samples;
}

double root_mean_square(const std::multimap<std::int64_t, double>& values) {
  double sum = 0;
  for (const auto& [index, value] : values) sum += value * value;
  return std::sqrt(sum / static_cast<double>(values.size()));
}

// The tensor that differs most, relative to its size. One whose true gradient is about zero holds only rounding, so
// none counts as smaller than a hundredth of the median.
std::pair<std::string, double> largest_error(Samples ours, const Samples& reference) {
  std::vector<double> sizes = {0};
  for (const auto& [name, values] : reference) sizes.push_back(root_mean_square(values));
  std::sort(sizes.begin(), sizes.end());
  const double least = std::max(sizes[sizes.size() / 2] / 100, 1e-30);
  std::pair<std::string, double> largest;
  for (const auto& [name, values] : reference) {
    std::multimap<std::int64_t, double>& differences = ours[name];
    for (auto& [index, value] : differences) value -= values.find(index)->second;
    const double error = root_mean_square(differences) / std::max(root_mean_square(values), least);
    if (std::isnan(error)) return {name, error};
    if (error > largest.second) largest = {name, error};
  }
  return largest;
}

}  // namespace

std::string training_status(const Plan& plan, const StepResult& step) {
  const auto loss = loss_of(step);
  if (loss && !std::isfinite(*loss))
    throw RunError("the loss of step {} is {}, which is not finite", step.index + 1, *loss);
  return fmt::format("{}, {} tokens a second", loss ? fmt::format(", loss {:.4f}", *loss) : "",
                     format_count(std::llround(tokens_per_second(plan, step.seconds))));
}

TrainingVerdict check_against_one_rank(Session& session, const Plan& plan, const Measurement& measurement) {
  // Training amplifies rounding, so after more steps two correct runs drift apart.
  const std::int64_t steps = std::min<std::int64_t>(3, std::ssize(measurement.steps));
  // AdamW's first moment is a running mean of the gradients. Losses alone would not show a gradient that is scaled
  // wrongly, since AdamW divides that out, nor any fault in the last step's.
  const RunOptions sampled{.steps = steps, .warm_ups = 0, .after = {{"sample", "optimizer.*.exp_avg"}}};
  Value job = plan.job;
  for (const char* key : {"parallel", "pipeline", "recompute", "gpus"}) job.erase(key);
  const Plan reference = plan_input({.job = job}, true, {}).plan;
  const Measurement again = session.run(plan, sampled), alone = session.run(reference, sampled);
  // Layouts add the same numbers in different orders, so they differ by rounding.
  const bool single = parse_dtype(job["precision"].text()) == DType::kFloat32;
  const double loss_tolerance = single ? 1e-4 : 2e-2, gradient_tolerance = single ? 0.01 : 0.25;
  double worst = 0;
  for (std::int64_t i = 0; i < steps; ++i) {
    const double ours = loss_of(measurement.steps[i]).value_or(NAN), theirs = loss_of(alone.steps[i]).value_or(NAN);
    if (!(std::abs(ours - theirs) <= loss_tolerance)) {
      return {false, fmt::format("the loss of step {} is {:.6f}, but {:.6f} on one rank; {} is allowed", i + 1, ours,
                                 theirs, loss_tolerance)};
    }
    worst = std::max(worst, std::abs(ours - theirs));
  }
  const auto [name, error] = largest_error(samples_of(again), samples_of(alone));
  if (!(error <= gradient_tolerance)) {
    return {false, fmt::format("{}, a mean of gradients, is {:.3g}% off the one-rank run's; {}% is allowed", name,
                               100 * error, 100 * gradient_tolerance)};
  }
  return {true, fmt::format("over {}, the losses are within {:.1g} of one rank's, and the gradients within {:.2g}%",
                            format_count(steps, "step"), worst, 100 * error)};
}

}  // namespace meshwright::api
