#include "model/frameworks/common/handover.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace meshwright::exchange {

void Limits::refuse_if(bool unable, std::string_view key, std::string_view cause) {
  if (unable) refusals.push_back({std::string(key), std::string(cause)});
}

void Limits::avoid_if(bool unlike, std::string_view key, std::string_view cause) {
  if (unlike) cautions.push_back({std::string(key), std::string(cause)});
}

bool Limits::has_order(const std::vector<Axis>& order) const {
  const Parallelism& parallel = job.parallel;
  const auto used = [sizes = std::array{parallel.tp, parallel.cp, parallel.dp, parallel.pp}](std::vector<Axis> axes) {
    std::erase_if(axes, [&](Axis axis) { return sizes[static_cast<int>(axis)] == 1; });
    return axes;
  };
  return parallel.order == order || used(parallel.order) == used(order);
}

std::vector<std::int64_t> Handover::blocks() const {
  std::vector<std::int64_t> counts;
  counts.reserve(stages.size());
  for (const std::vector<const Layer*>& stage : stages)
    counts.push_back(std::ranges::count(stage, Layer::Kind::kBlock, &Layer::kind));
  return counts;
}

std::int64_t Handover::steps(std::string_view setting) {
  constexpr std::int64_t kUsualSteps = 1000;
  const double steps = std::ceil(job.budget.tokens / static_cast<double>(job.batch.global * job.batch.seq));
  if (job.data.steps || steps > 0) return job.data.steps.value_or(static_cast<std::int64_t>(std::min(steps, 1e18)));
  notes.push_back(fmt::format("{} is {}, since the job has no budget.tokens.", setting, kUsualSteps));
  return kUsualSteps;
}

double Handover::clip() {
  if (given["optimizer"].contains("clip")) return job.optimizer.clip;
  notes.emplace_back("Gradients are clipped at a norm of 1; optimizer.clip sets another, and 0 none.");
  return 1;
}

void Handover::note_routing() {
  if (job.network->experts() == 0) return;
  if (job.moe.routing == MoeOptions::Routing::kBalanced)
    notes.emplace_back("Routing is forced to be even, as predicted. That is for benchmarks: the model will not learn.");
  if (job.moe.routing != MoeOptions::Routing::kDropless) return;
  if (job.moe.imbalance == 1) {
    notes.emplace_back("The prediction takes routing to be even; moe.imbalance sets the fullest rank's share.");
  } else {
    notes.push_back(
        fmt::format("The fullest rank is predicted to get {:g} times the mean of the tokens; moe.imbalance "
                    "sets that.",
                    job.moe.imbalance));
  }
}

}  // namespace meshwright::exchange
