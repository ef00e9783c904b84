#include "sim/search/remedy.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "model/base/limits.h"
#include "model/training/footprint.h"
#include "model/training/job/supports.h"
#include "model/training/planner.h"
#include "model/training/unsupported.h"
#include "sim/search/close_bound.h"
#include "sim/search/savings.h"

namespace meshwright {
namespace {

using namespace search;

constexpr int kMostDoublings = 10;
/// A remedy with one more change must take no more than this share of the time.
constexpr double kWorthAnotherChange = 0.9;
/// Rounds that go on although a remedy has been found.
constexpr int kLeastRounds = 3;
/// Twice the GPUs must leave no more than this share of the shortage, or no number of them will end it.
constexpr double kHopefulShortage = 0.9;
/// Microbatches for each pipeline rank, from which two short steps are quicker to try than the whole.
constexpr std::int64_t kLongRounds = 6;
/// Ops of the steps of all programs. Past the first number layouts are compared by their lower bounds, and past the
/// second not even the remedy is planned whole.
constexpr std::size_t kMostOpsToTry = 4'000, kMostOpsToConfirm = 50'000;
/// An extrapolated peak must leave this share of itself free.
constexpr double kSureMargin = 0.03;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::int64_t microbatches_of(const TrainJob& job) { return job.batch.global / job.batch.micro / job.parallel.dp; }

/// The job with this many microbatches for each pipeline rank. Two just fill the pipeline.
TrainJob with_rounds(TrainJob job, std::int64_t rounds) {
  job.batch.global = rounds * job.batch.micro * job.parallel.dp * job.parallel.pp;
  return job;
}

std::size_t step_ops(const Plan& plan) {
  std::size_t ops = 0;
  for (const Program& program : plan.programs) ops += program.ops().size();
  return ops;
}

class RemedySearch {
 public:
  /// If it `estimates`, layouts are judged by lower bounds and short steps, and the result needs confirming.
  RemedySearch(TrainJob job, const Plan& plan, const Cluster& cluster, bool estimates, CancelToken cancel)
      : estimates_(estimates),
        job_(std::move(job)),
        supports_(read_supports(job_.framework)),
        given_pipeline_(pipeline_of(plan)),
        given_unsupported_(unsupported_keys(job_, given_pipeline_)),
        room_bytes_(static_cast<double>(cluster.device.memory_bytes -
                                        (cluster.shared_cores > 0 ? 0 : plan.memory.overhead_bytes))),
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
  bool is_supported(const TrainJob& job, const PlannedPipeline& pipeline) const {
    const std::vector<std::string> changes = differences(job_, job), keys = unsupported_keys(job, pipeline);
    return std::all_of(keys.begin(), keys.end(), [&](const std::string& key) {
      return std::count(given_unsupported_.begin(), given_unsupported_.end(), key) > 0 &&
             std::none_of(changes.begin(), changes.end(), [&](const auto& change) { return change.starts_with(key); });
    });
  }

  /// The device's spare bytes, or nothing if the layout cannot work or its framework cannot run it.
  std::optional<std::int64_t> attempt(const TrainJob& job) try {
    if (find_layout_fault(job)) return std::nullopt;
    const std::optional<Bound> bound = estimates_ ? std::optional(bound_of(job)) : std::nullopt;
    if (bound) {
      const double spare = std::max(room_bytes_ - bound->peak_bytes, -0x1p62);
      if (spare < 0 || bound->time_s >= to_beat_s_)
        return is_supported(job, given_pipeline_) ? std::optional(static_cast<std::int64_t>(spare)) : std::nullopt;
    }
    // What does not fit in a step that just fills the pipeline will not in a longer one, which is slower to plan.
    std::optional<Weighed> found =
        microbatches_of(job) >= 4 * job.parallel.pp ? weigh(with_rounds(job, 2)) : std::nullopt;
    if (!found || (!bound && found->footprint.fits())) found = weigh(job);
    if (!found) return std::nullopt;
    if (found->footprint.fits()) {
      const double time_s = bound ? bound->time_s : cost_.step_seconds(found->plan);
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

  Bound bound_of(const TrainJob& job) const {
    Plan groups;
    const training::StepContext step_context = training::make_step_context(job, context_.cluster, groups);
    return close_bound(step_context, LowerBounds(context_.cluster, step_context, groups), cost_, kInfinity,
                       context_.cancel);
  }

  struct Weighed {
    Plan plan;
    TrainingFootprint footprint;
  };

  std::optional<Weighed> weigh(const TrainJob& job) const try {
    Plan plan = plan_training(job, context_);
    if (!is_supported(job, pipeline_of(plan))) return std::nullopt;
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
  PlannedPipeline given_pipeline_;
  std::vector<std::string> given_unsupported_;
  double room_bytes_;
  SimulatedCost cost_;
  PlanContext context_;
  std::optional<Remedy> best_;
  double to_beat_s_ = kInfinity;
};

/// Gives the remedy its time and peak on the real cluster, and says whether it fits. A very long step, or a long one on
/// faulty hardware, is predicted from two short ones: once the pipeline is full, each further round adds the same.
bool confirm(const TrainJob& job, const Cluster& cluster, CancelToken cancel, Remedy& remedy) try {
  const SimulatedCost cost(cluster, cancel);
  const PlanContext context{cluster, cost, false, cancel};
  const double rounds = static_cast<double>(microbatches_of(job)) / job.parallel.pp;
  if (rounds >= kLongRounds) {
    const Plan two = plan_training(with_rounds(job, 2), context);
    const bool faulty = !cluster.slow_devices.empty() || !cluster.degraded_links.empty();
    if ((faulty && job.parallel.pp > 1) || static_cast<double>(step_ops(two)) * rounds / 2 > kMostOpsToConfirm) {
      const Plan three = plan_training(with_rounds(job, 3), context);
      const auto extrapolated = [rounds](double first, double second) {
        return second + (second - first) * (rounds - 3);
      };
      const TrainingFootprint last = training_footprint(three, cluster);
      const auto peak = static_cast<double>(last.peak_bytes());
      const double growth = std::max(0.0, extrapolated(training_footprint(two, cluster).peak_bytes(), peak) - peak);
      remedy.time_s = extrapolated(cost.step_seconds(two), cost.step_seconds(three));
      remedy.peak_bytes = last.peak_bytes() + static_cast<std::int64_t>(growth);
      if (last.host_bytes == 0 && static_cast<double>(last.spare_bytes) - growth > kSureMargin * peak) return true;
      const TrainingFootprint whole = training_footprint(plan_training(job, context), cluster);
      remedy.peak_bytes = whole.peak_bytes();
      return whole.fits();
    }
  }
  const Plan whole = plan_training(job, context);
  const TrainingFootprint footprint = training_footprint(whole, cluster);
  remedy.peak_bytes = footprint.peak_bytes();
  remedy.time_s = cost.step_seconds(whole);
  return footprint.fits();
} catch (const InputError&) {
  return false;  // it is too large to simulate, and another may not be
}

/// Layouts are compared on sound hardware, on which ranks fold.
std::optional<Remedy> find_remedy(const TrainJob& job, const Plan& plan, const Cluster& cluster, CancelToken cancel) {
  Cluster sound = cluster;
  sound.slow_devices.clear();
  sound.degraded_links.clear();
  RemedySearch quick(job, plan, sound, step_ops(plan) > kMostOpsToTry, cancel);
  std::optional<Remedy> remedy = quick.run();
  if (!remedy || confirm(quick.best_job(), cluster, cancel, *remedy)) return remedy;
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
