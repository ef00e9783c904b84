#include "exec/runtime/hub/steps.h"

#include <set>

#include "exec/runtime/values/made_up.h"
#include "exec/runtime/values/pieces.h"

namespace meshwright {
namespace {

// Averages arrive as terms that are already divided.
void merge(const BoundRegion& part, const std::vector<double>& numbers, std::vector<double>& whole,
           std::vector<bool>& seen) {
  const Binding& binding = *part.binding;
  whole.resize(elements(part.tensor->shape));
  seen.resize(whole.size());
  std::int64_t place = 0;
  for_each_run(part.tensor->shape, part.region, [&](Interval run) {
    for (std::int64_t i = run.start; i < run.end(); ++i, ++place) {
      if (place < part.held.start || place >= part.held.end()) continue;
      const double value =
          numbers.at(place - part.held.start) / (binding.reduction == Reduction::kAvg ? binding.terms : 1);
      whole[i] = seen[i] && binding.terms > 1
                     ? reduce_pair(binding.reduction, binding.dtype == DType::kBool, whole[i], value)
                     : value;
      seen[i] = true;
    }
  });
}

}  // namespace

StepCollector::StepCollector(const Plan& plan) : parts_(plan.ranks()) {
  const Membership membership(plan);
  std::set<std::tuple<TensorId, std::int32_t, Region, Interval>> known;
  for (Rank rank = 0; rank < plan.ranks(); ++rank) {
    for (const BoundRegion& output : bound_regions(plan, membership, rank, {Binding::Role::kStepOutput})) {
      parts_[rank].push_back(
          {output, known.emplace(output.id, output.binding->term, output.region, output.held).second});
    }
  }
}

std::optional<StepResult> StepCollector::add(Rank rank, const Value& news) {
  StepResult step{.index = news["step"].integer()};
  std::map<Rank, Value>& reports = reports_[step.index];
  reports[rank] = news;
  if (reports.size() < parts_.size()) return std::nullopt;
  std::map<std::string, std::vector<bool>> seen;
  for (const auto& [from, report] : reports) {
    step.seconds = std::max(step.seconds, static_cast<double>(report["nanoseconds"].integer()) * 1e-9);
    for (std::size_t i = 0; i < report["outputs"].size(); ++i) {
      const Part& part = parts_[from].at(i);
      const std::string& name = part.bound.tensor->name;
      if (part.counts) merge(part.bound, unpack<double>(report["outputs"].items()[i]), step.outputs[name], seen[name]);
    }
  }
  reports_.erase(step.index);
  return step;
}

}  // namespace meshwright
