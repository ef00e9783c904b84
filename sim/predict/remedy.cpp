#include "sim/predict/remedy.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include "model/base/limits.h"
#include "model/training/footprint.h"
#include "model/training/job/supports.h"
#include "model/training/planner.h"
#include "model/training/unsupported.h"

namespace meshwright {
namespace {

constexpr int kMostDoublings = 10;
/// A remedy with one more change must take no more than this share of the time.
constexpr double kWorthAnotherChange = 0.9;
/// Rounds that go on although a remedy has been found.
constexpr int kLeastRounds = 3;
/// Twice the GPUs must leave no more than this share of the shortage, or no number of them will end it.
constexpr double kHopefulShortage = 0.9;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// One way to save memory: it takes the job one rung further, or returns false at the last.
using Saving = std::function<bool(TrainJob&)>;

bool more_sharding(TrainJob& job) {
  return job.parallel.dp * job.parallel.cp > 1 && job.parallel.zero < 3 && ++job.parallel.zero > 0;
}

bool smaller_microbatch(TrainJob& job) {
  const std::int64_t own = job.batch.global / job.parallel.dp;
  std::int64_t micro = job.batch.micro / 2;
  while (micro > 0 && own % micro != 0) --micro;
  if (micro > 0) job.batch.micro = micro;
  return micro > 0;
}

bool more_recomputation(TrainJob& job) {
  Recompute& recompute = job.recompute;
  const std::int32_t blocks = static_cast<std::int32_t>(job.network->layers.size()) / job.parallel.pp;
  if (recompute.kind == Recompute::Kind::kNone) {
    recompute.kind = Recompute::Kind::kSelective;
    return true;
  }
  if (recompute.kind == Recompute::Kind::kFull && !recompute.layers) return false;
  recompute = {Recompute::Kind::kFull, recompute.layers.value_or(0) + std::max(1, blocks / 4)};
  if (*recompute.layers > blocks * 3 / 4) recompute.layers.reset();
  return true;
}

bool more_offload(TrainJob& job) {
  const Offload next =
      job.parallel.offload == Offload::kNone || job.parallel.zero < 3 ? Offload::kOptimizer : Offload::kParameters;
  return std::exchange(job.parallel.offload, next) != next;
}

/// Takes ranks from data parallelism.
Saving doubling(std::int32_t Parallelism::*degree) {
  return [degree](TrainJob& job) {
    if (job.parallel.dp % 2 != 0) return false;
    job.parallel.dp /= 2;
    job.parallel.*degree *= 2;
    return true;
  };
}

std::vector<Saving> savings() {
  return {more_sharding,
          [](TrainJob& job) { return !std::exchange(job.flash_attention, true); },
          [](TrainJob& job) { return job.parallel.tp > 1 && !std::exchange(job.parallel.sequence_parallel, true); },
          smaller_microbatch,
          [](TrainJob& job) { return job.parallel.ep < job.parallel.stage_ranks() && (job.parallel.ep *= 2) > 0; },
          more_recomputation,
          doubling(&Parallelism::tp),
          doubling(&Parallelism::pp),
          more_offload};
}

std::vector<std::string> differences(const TrainJob& from, const TrainJob& to) {
  const Value before = layout_keys(from), after = layout_keys(to);
  std::vector<std::string> changes;
  for (const std::string_view section : {"batch", "parallel"}) {
    for (const std::string& key : after[section].keys()) {
      const Value& value = after[section][key];
      if (value == before[section][key]) continue;
      changes.push_back(fmt::format("{}.{}={}", section, key,
                                    value.is_text()     ? value.text()
                                    : value.is_number() ? std::to_string(value.integer())
                                                        : "true"));
    }
  }
  if (after["recompute"] != before["recompute"])
    changes.push_back(to.recompute.layers ? fmt::format("recompute.layers={}", *to.recompute.layers)
                                          : "recompute=" + after["recompute"].text());
  if (to.flash_attention != from.flash_attention) changes.emplace_back("attention=flash");
  return changes;
}

class RemedySearch {
 public:
  RemedySearch(TrainJob job, const Plan& plan, const Cluster& cluster, CancelToken cancel)
      : job_(std::move(job)),
        supports_(read_supports(job_.framework)),
        given_unsupported_(unsupported_keys(job_, plan)),
        cost_(cluster, cancel),
        context_{cluster, cost_, false, cancel} {}

  std::optional<Remedy> run() {
    // Each round tries every saving on its own, then builds on the one that came nearest without fitting.
    TrainJob base = job_;
    std::vector<Saving> left = savings();
    for (int round = 0; !left.empty() && (!best_ || round < kLeastRounds); ++round) {
      to_beat_s_ *= kWorthAnotherChange;
      std::optional<std::pair<TrainJob, std::size_t>> nearest;
      std::int64_t most_spare = std::numeric_limits<std::int64_t>::min();
      for (std::size_t i = 0; i < left.size(); ++i) {
        TrainJob trial = base;
        const std::optional<std::int64_t> spare = climb(left[i], trial);
        if (spare && *spare < 0 && *spare > most_spare) {
          most_spare = *spare;
          nearest = {std::move(trial), i};
        }
      }
      if (!nearest) break;
      base = std::move(nearest->first);
      left.erase(left.begin() + static_cast<std::ptrdiff_t>(nearest->second));
    }
    if (!best_) try_lean_layouts();
    return best_;
  }

 private:
  /// Whether the framework can follow the changes. What the user chose and they leave alone is not held against them.
  bool is_supported(const TrainJob& job, const Plan& plan) const {
    const std::vector<std::string> changes = differences(job_, job), keys = unsupported_keys(job, plan);
    return std::all_of(keys.begin(), keys.end(), [&](const std::string& key) {
      return std::count(given_unsupported_.begin(), given_unsupported_.end(), key) > 0 &&
             std::none_of(changes.begin(), changes.end(), [&](const auto& change) { return change.starts_with(key); });
    });
  }

  /// The device's spare bytes, or nothing if the layout cannot work or its framework cannot run it.
  std::optional<std::int64_t> attempt(const TrainJob& job) {
    if (find_layout_fault(job)) return std::nullopt;
    // What does not fit in a step that just fills the pipeline will not in a longer one, which is slower to plan.
    TrainJob brief = job;
    brief.batch.global = 2 * job.batch.micro * job.parallel.dp * job.parallel.pp;
    if (job.pipeline.is_null() && 2 * brief.batch.global <= job.batch.global) {
      if (const std::optional<std::int64_t> spare = weigh(brief, false); spare.value_or(-1) < 0) return spare;
    }
    return weigh(job, true);
  }

  std::optional<std::int64_t> weigh(const TrainJob& job, bool may_win) {
    try {
      const Plan plan = plan_training(job, context_);
      if (!is_supported(job, plan)) return std::nullopt;
      const TrainingFootprint footprint = training_footprint(plan, context_.cluster);
      if (footprint.spare_host_bytes < 0) return std::nullopt;
      if (may_win && footprint.fits()) {
        const double time_s = cost_.step_seconds(plan);
        if (time_s < to_beat_s_) {
          best_ = {differences(job_, job), time_s, footprint.peak_bytes(), plan.ranks()};
          best_job_ = job;
          to_beat_s_ = time_s;
        }
      }
      return footprint.spare_bytes;
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  /// Stops at the first rung that fits, or else at the last that works.
  std::optional<std::int64_t> climb(const Saving& saving, TrainJob& job) {
    std::optional<std::int64_t> spare;
    for (TrainJob next = job; spare.value_or(-1) < 0 && saving(next);) {
      if (next.parallel.tp != job_.parallel.tp && supports_.refused_degree(next) == "parallel.sequence_parallel")
        next.parallel.sequence_parallel = true;
      const std::optional<std::int64_t> found = attempt(next);
      if (!found) continue;
      spare = found;
      job = next;
    }
    return spare;
  }

  /// The job with all that saves activations, and as many tensor ranks as a node and the model allow, up to `most_tp`.
  TrainJob lean_job(std::int64_t ranks, std::int32_t most_tp) const {
    TrainJob lean = job_;
    lean.batch.micro = 1;
    lean.flash_attention = true;
    if (supports_.allows({Recompute::Kind::kFull})) lean.recompute = {Recompute::Kind::kFull};
    for (std::int32_t tp = std::max(most_tp, job_.parallel.tp); tp >= job_.parallel.tp; --tp) {
      if (ranks / job_.parallel.cp / job_.parallel.pp % tp != 0 || context_.cluster.devices_per_node % tp != 0)
        continue;
      for (const bool sequence_parallel : {tp > 1, false}) {
        TrainJob wide = lean;
        wide.parallel.tp = tp;
        wide.parallel.sequence_parallel |= sequence_parallel;
        const std::optional<LayoutFault> fault = find_layout_fault(wide);
        if (!(fault && fault->key == "parallel.tp") && supports_.refused_degree(wide) != "parallel.sequence_parallel")
          return wide;
      }
    }
    return lean;
  }

  /// Spreads the experts and shards the state as far as the framework can.
  void spread_state(Parallelism& parallel) const {
    const std::int64_t experts = job_.network->experts();
    if (experts > 0 && supports_.expert_parallel)
      parallel.ep = static_cast<std::int32_t>(std::gcd(experts, parallel.stage_ranks() / std::max(1, parallel.etp)));
    Parallelism sharded = parallel;
    sharded.zero = 3;
    while (sharded.zero > 0 && supports_.refused_sharding(sharded) == "parallel.zero") --sharded.zero;
    parallel.zero = sharded.zero;
  }

  /// Every length of pipeline, with offload where it does not fit without. Returns the fewest bytes that one lacks.
  double try_pipelines(std::int64_t ranks, std::int32_t most_tp) {
    const TrainJob lean = lean_job(ranks, most_tp);
    const std::int64_t rest = ranks / lean.parallel.tp / lean.parallel.cp;
    double shortage = kInfinity;
    for (std::int32_t pp = job_.parallel.pp; pp <= std::min(rest, std::ssize(job_.network->layers)); ++pp) {
      if (rest % pp != 0) continue;
      TrainJob trial = lean;
      trial.parallel.pp = pp;
      trial.parallel.dp = static_cast<std::int32_t>(rest / pp);
      spread_state(trial.parallel);
      std::optional<std::int64_t> spare = attempt(trial);
      if (!spare) continue;
      if (*spare < 0) spare = climb(more_offload, trial).value_or(*spare);
      shortage = std::min(shortage, -static_cast<double>(*spare));
    }
    return shortage;
  }

  /// Takes back each saving that the best layout can do without, or with less of.
  void relax() {
    const auto take_back = [&](const auto& restore, const Saving& saving) {
      TrainJob trial = best_job_;
      restore(trial);
      if (differences(best_job_, trial).empty()) return;
      to_beat_s_ = best_->time_s / kWorthAnotherChange;
      if (attempt(trial).value_or(-1) >= 0 || !saving) return;
      to_beat_s_ = best_->time_s;
      climb(saving, trial);
    };
    take_back([&](TrainJob& job) { job.recompute = job_.recompute; }, more_recomputation);
    take_back([&](TrainJob& job) { job.batch.micro = job_.batch.micro; }, {});
    take_back([&](TrainJob& job) { job.parallel.zero = job_.parallel.zero; }, more_sharding);
  }

  /// All savings at once: on the job's GPUs, then on ever more.
  void try_lean_layouts() {
    double shortage = kInfinity;
    std::int64_t ranks = job_.parallel.ranks();
    for (int i = 0; i <= kMostDoublings && ranks <= limits::kRanks; ++i, ranks *= 2) {
      const double before = std::exchange(shortage, try_pipelines(ranks, context_.cluster.devices_per_node));
      if (best_) {
        if (best_job_.parallel.tp != job_.parallel.tp) try_pipelines(ranks, job_.parallel.tp);
        return relax();
      }
      if (shortage < kInfinity && shortage > kHopefulShortage * before) return;
    }
  }

  TrainJob job_, best_job_;
  Supports supports_;
  std::vector<std::string> given_unsupported_;
  SimulatedCost cost_;
  PlanContext context_;
  std::optional<Remedy> best_;
  double to_beat_s_ = kInfinity;
};

}  // namespace

std::optional<Remedy> cheapest_remedy(const Plan& plan, const Cluster& cluster, CancelToken cancel) {
  TrainJob job;
  try {
    job = read_train_job(Field(plan.job));
  } catch (const InputError&) {
    return std::nullopt;  // a saved plan can outlive its model's files
  }
  job.bind_tensors = false;
  std::optional<Remedy> remedy = RemedySearch(std::move(job), plan, cluster, cancel).run();
  if (!remedy) return remedy;
  if (remedy->ranks != plan.ranks() && plan.job.contains("gpus"))
    remedy->changes.push_back(fmt::format("gpus={}", remedy->ranks));
  const auto moves_default = [](const std::string& change) {
    return change.starts_with("batch.micro") || change.starts_with("parallel.dp") || change.starts_with("parallel.pp");
  };
  if (plan.job["batch"]["global"].is_null() &&
      std::any_of(remedy->changes.begin(), remedy->changes.end(), moves_default))
    remedy->changes.push_back(fmt::format(
        "batch.global={}", plan.description.get<TrainingDescription>().layout["batch"]["global"].integer()));
  return remedy;
}

void add_remedy(const Plan& plan, const Cluster& cluster, Prediction& prediction, CancelToken cancel) {
  auto* figures = prediction.figures.get_if<TrainingPrediction>();
  if (figures != nullptr && !figures->fits) figures->remedy = cheapest_remedy(plan, cluster, cancel);
}

}  // namespace meshwright
