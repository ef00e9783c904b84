#include "api/run/training.h"

#include <algorithm>
#include <cmath>

#include "api/job.h"
#include "exec/launch/message.h"
#include "model/base/units.h"
#include "sim/kinds/train.h"

namespace meshwright::api {
namespace {

constexpr double kFirstStepGap = 0.03;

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

/// How far a tensor's samples are from the reference's, relative to its size.
struct Gap {
  std::string name;
  double size = 0;
};
struct Gaps {
  /// In any direction; and along the reference, where that is most of it, as with a wrong factor but not with rounding.
  Gap any, along;
};

/// An expert's number becomes a `*`. Rounding can send a token to another expert, so they are judged together.
std::string pooled_name(const std::string& name) {
  const std::size_t start = name.find("experts.");
  if (start == std::string::npos) return name;
  const std::size_t digits = start + std::string_view("experts.").size(),
                    end = name.find_first_not_of("0123456789", digits);
  return end == digits ? name : name.substr(0, digits) + "*" + name.substr(std::min(end, name.size()));
}

// A tensor whose true gradient is about zero holds only rounding, so none counts as smaller than a hundredth of the
// median.
Gaps largest_gaps(const Samples& ours, const Samples& reference) {
  struct Sums {
    double count = 0, wanted = 0, wrong = 0, along = 0;
  };
  std::map<std::string, Sums> pooled;
  for (const auto& [name, values] : ours) {
    Sums& sums = pooled[pooled_name(name)];
    for (const auto& [index, value] : values) {
      const double wanted = reference.at(name).find(index)->second, gap = value - wanted;
      sums = {sums.count + 1, sums.wanted + wanted * wanted, sums.wrong + gap * gap, sums.along + gap * wanted};
    }
  }
  std::vector<double> squares = {0};
  for (const auto& [name, sums] : pooled) squares.push_back(sums.wanted / sums.count);
  std::sort(squares.begin(), squares.end());
  const double least = std::max(squares[squares.size() / 2] / 1e4, 1e-60);
  Gaps largest;
  const auto note = [](Gap& gap, const std::string& name, double size) {
    if (std::isnan(size) || size > gap.size) gap = {name, size};
  };
  for (const auto& [name, sums] : pooled) {
    const double scale = std::max(sums.wanted, least * sums.count);
    const double any = std::sqrt(sums.wrong / scale), along = std::abs(sums.along) / scale;
    note(largest.any, name, any);
    if (along > 0.7 * any) note(largest.along, name, along);
  }
  return largest;
}

/// Runs the first steps of both plans again.
struct Reruns {
  // AdamW's first moment is a running mean of the gradients. Losses alone would not show a gradient that is scaled
  // wrongly, since AdamW divides that out, nor any fault in the last step's.
  Reruns(Session& session, const Plan& plan, const Plan& reference, std::int64_t steps) {
    const RunOptions sampled{.steps = steps, .warm_ups = 0, .after = {{"sample", "optimizer.*.exp_avg"}}};
    const Samples ours = samples_of(session.run(plan, sampled));
    alone = session.run(reference, sampled);
    gaps = largest_gaps(ours, samples_of(alone));
  }

  Measurement alone;
  Gaps gaps;
};

/// The same job on one rank.
Plan reference_of(Value job) {
  const std::string routing = job["moe"]["routing"].text();
  const bool splits_tokens = job["parallel"]["tp"].number() > 1 || job["parallel"]["cp"].number() > 1;
  if (!routing.empty() && routing != "dropless" && splits_tokens)
    throw InputError(
        "--check: under moe.routing {}, tp and cp change which experts a token gets, so no run on one rank is the same",
        routing);
  for (const char* key : {"parallel", "pipeline", "recompute", "gpus", "loss"}) job.erase(key);
  if (Value* moe = job.find("moe"); moe != nullptr && moe->is_map()) {
    for (const char* key : {"dispatcher", "kernels", "overlap", "imbalance"}) moe->erase(key);
  }
  return plan_input({.job = job}, true, {}).plan;
}

/// How far 16 bits alone move the first step's gradients.
double rounding_of(Session& session, const Plan& reference) {
  Value job = reference.job;
  job.set("precision", "fp32");
  return Reruns(session, reference, reference_of(job), 1).gaps.any.size;
}

}  // namespace

std::string training_status(const Plan& plan, const StepResult& step) {
  const auto loss = loss_of(step);
  if (loss && !std::isfinite(*loss))
    throw RunError("the loss of step {} is {}, which is not finite", step.index + 1, *loss);
  return fmt::format("{}, {} tokens per second", loss ? fmt::format(", loss {:.4f}", *loss) : "",
                     format_count(std::llround(tokens_per_second(plan, step.seconds))));
}

TrainingVerdict check_against_one_rank(Session& session, const Plan& plan, const Measurement& measurement) {
  // Training amplifies rounding, so after more steps two correct runs drift apart.
  const std::int64_t steps = std::min<std::int64_t>(3, std::ssize(measurement.steps));
  const Plan reference = reference_of(plan.job);
  const auto [alone, gaps] = Reruns(session, plan, reference, steps);
  // Layouts add the same numbers in different orders, so they differ by rounding.
  const bool single = parse_dtype(plan.job["precision"].text()) == DType::kFloat32;
  const double loss_tolerance = single ? 1e-4 : 2e-2;
  double worst = 0;
  for (std::int64_t i = 0; i < steps; ++i) {
    const double ours = loss_of(measurement.steps[i]).value_or(NAN), theirs = loss_of(alone.steps[i]).value_or(NAN);
    if (!(std::abs(ours - theirs) <= loss_tolerance)) {
      return {false, fmt::format("the loss of step {} is {:.6f}, but {:.6f} on one rank; {} is allowed", i + 1, ours,
                                 theirs, loss_tolerance)};
    }
    worst = std::max(worst, std::abs(ours - theirs));
  }
  // In 16 bits, rounding alone sends some tokens to other experts.
  const double drift = single ? 0.01 : measurement.load ? 0.6 : 0.25;
  std::vector<std::pair<Gap, double>> limits = {{gaps.any, drift}};
  if (!single) {
    // The first step starts from equal weights, so it can be held much closer.
    const Gaps first = steps > 1 ? Reruns(session, plan, reference, 1).gaps : gaps;
    double limit = measurement.load ? drift : kFirstStepGap;
    if (first.any.size > limit) limit = std::max(limit, 2 * rounding_of(session, reference));
    limits.insert(limits.end(), {{first.along, kFirstStepGap}, {first.any, limit}});
  }
  for (const auto& [gap, limit] : limits) {
    if (gap.size <= limit) continue;
    return {false, fmt::format("{}, a mean of gradients, is {:.3g}% off the one-rank run's; {}% is allowed", gap.name,
                               100 * gap.size, 100 * limit)};
  }
  return {true,
          fmt::format("over {}, the losses are within {:.1g} of one rank's, and the {}gradients within {:.2g}%",
                      format_count(steps, "step"), worst, single ? "" : "first ", 100 * limits.back().first.size)};
}

}  // namespace meshwright::api
