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
/// Microbatches for each pipeline rank, from which two short steps are quicker to try than the whole.
constexpr std::int64_t kLongRounds = 6;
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
  if (recompute.kind == Recompute::Kind::kModules || recompute.kind == Recompute::Kind::kPerOp) {
    recompute = {Recompute::Kind::kFull};
    return true;
  }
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

std::int64_t microbatches_of(const TrainJob& job) { return job.batch.global / job.batch.micro / job.parallel.dp; }

/// The job with this many microbatches for each pipeline rank. Two just fill the pipeline.
TrainJob with_rounds(TrainJob job, std::int64_t rounds) {
  job.batch.global = rounds * job.batch.micro * job.parallel.dp * job.parallel.pp;
  return job;
}

/// Once the pipeline is full, each further round takes the same time.
double extrapolated_s(const TrainJob& job, double two_rounds_s, double three_rounds_s) {
  return three_rounds_s + (three_rounds_s - two_rounds_s) * (1.0 * microbatches_of(job) / job.parallel.pp - 3);
}

class RemedySearch {
 public:
  /// If it `estimates`, long steps are judged from short ones, and the result needs confirming.
  RemedySearch(TrainJob job, const Plan& plan, const Cluster& cluster, bool estimates, CancelToken cancel)
      : estimates_(estimates),
        job_(std::move(job)),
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

  const TrainJob& best_job() const { return best_job_; }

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
  std::optional<std::int64_t> attempt(const TrainJob& job) try {
    if (find_layout_fault(job)) return std::nullopt;
    // What does not fit in a step that just fills the pipeline will not in a longer one, which is slower to plan.
    const std::int64_t rounds = microbatches_of(job) / job.parallel.pp;
    std::optional<Weighed> found = rounds >= 4 ? weigh(with_rounds(job, 2)) : std::nullopt;
    if (found && found->footprint.spare_bytes < 0) return found->footprint.spare_bytes;
    const std::optional<double> two_rounds_s =
        estimates_ && rounds >= kLongRounds && found ? std::optional(cost_.step_seconds(found->plan)) : std::nullopt;
    found.reset();
    found = weigh(two_rounds_s ? with_rounds(job, 3) : job);
    if (!found) return std::nullopt;
    if (found->footprint.fits()) {
      double time_s = cost_.step_seconds(found->plan);
      if (two_rounds_s) time_s = extrapolated_s(job, *two_rounds_s, time_s);
      if (time_s < to_beat_s_) {
        best_ = {differences(job_, job), time_s, found->footprint.peak_bytes(), found->plan.ranks()};
        best_job_ = job;
        to_beat_s_ = time_s;
      }
    }
    return found->footprint.spare_bytes;
  } catch (const InputError&) {
    return std::nullopt;
  }

  struct Weighed {
    Plan plan;
    TrainingFootprint footprint;
  };

  std::optional<Weighed> weigh(const TrainJob& job) const try {
    Plan plan = plan_training(job, context_);
    if (!is_supported(job, plan)) return std::nullopt;
    TrainingFootprint footprint = training_footprint(plan, context_.cluster);
    if (footprint.spare_host_bytes < 0) return std::nullopt;
    return Weighed{std::move(plan), std::move(footprint)};
  } catch (const InputError&) {
    return std::nullopt;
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

  bool estimates_;
  TrainJob job_, best_job_;
  Supports supports_;
  std::vector<std::string> given_unsupported_;
  SimulatedCost cost_;
  PlanContext context_;
  std::optional<Remedy> best_;
  double to_beat_s_ = kInfinity;
};

/// Layouts are compared on short steps and sound hardware, on which ranks fold. Only the winner is predicted in full,
/// unless its step is long and the hardware faulty, which would take longer than the job's own prediction.
std::optional<Remedy> find_remedy(const TrainJob& job, const Plan& plan, const Cluster& cluster, CancelToken cancel) {
  Cluster sound = cluster;
  sound.slow_devices.clear();
  sound.degraded_links.clear();
  RemedySearch quick(job, plan, sound, true, cancel);
  std::optional<Remedy> remedy = quick.run();
  if (!remedy) return remedy;
  try {
    const SimulatedCost cost(cluster, cancel);
    const PlanContext context{cluster, cost, false, cancel};
    const TrainJob& best = quick.best_job();
    const Plan whole = plan_training(best, context);
    const TrainingFootprint footprint = training_footprint(whole, cluster);
    remedy->peak_bytes = footprint.peak_bytes();
    const auto seconds_of = [&](int rounds) {
      return cost.step_seconds(plan_training(with_rounds(best, rounds), context));
    };
    const bool faulty = !cluster.slow_devices.empty() || !cluster.degraded_links.empty();
    const bool long_step = microbatches_of(best) >= kLongRounds * best.parallel.pp && best.parallel.pp > 1;
    remedy->time_s =
        faulty && long_step ? extrapolated_s(best, seconds_of(2), seconds_of(3)) : cost.step_seconds(whole);
    if (footprint.fits()) return remedy;
  } catch (const InputError&) {
    // It is too large to simulate whole, and another may not be.
  }
  return RemedySearch(job, plan, cluster, false, cancel).run();
}

}  // namespace

std::optional<Remedy> cheapest_remedy(const Plan& plan, const Cluster& cluster, CancelToken cancel) {
  TrainJob job;
  try {
    job = read_train_job(Field(plan.job));
  } catch (const InputError&) {
    return std::nullopt;  // a saved plan can outlive its model's files
  }
  job.bind_tensors = false;
  std::optional<Remedy> remedy = find_remedy(job, plan, cluster, cancel);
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
