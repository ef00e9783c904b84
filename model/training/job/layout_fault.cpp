#include <algorithm>
#include <functional>
#include <numeric>
#include <tuple>

#include "model/base/rounding.h"
#include "model/base/units.h"
#include "model/nn/degrees.h"
#include "model/nn/modules/attention_core.h"
#include "model/training/job/size_limits.h"

namespace meshwright {
namespace {

using Fault = std::optional<LayoutFault>;

using Values = std::vector<std::int64_t>;

Values divisors(std::int64_t whole) {
  Values all;
  for (std::int64_t small = 1; small * small <= whole; ++small) {
    if (whole % small == 0) all.insert(all.end(), {small, whole / small});
  }
  return all;
}

/// The first few on either side of `wanted`.
Values multiples(std::int64_t unit, std::int64_t wanted) {
  constexpr std::int64_t kEachSide = 8;
  Values all;
  for (std::int64_t times = std::max<std::int64_t>(1, wanted / unit - kEachSide); times <= wanted / unit + kEachSide;
       ++times)
    all.push_back(times * unit);
  return all;
}

template <typename Test>
Values degrees(std::int32_t wanted, const Test& works) {
  constexpr std::int32_t kMostTried = 4096;
  Values all;
  for (std::int32_t degree = 1; degree <= std::min(2 * wanted, kMostTried); ++degree) {
    if (works(degree)) all.push_back(degree);
  }
  return all;
}

/// Words the values that would mend a fault: "4 or 8 would work". Without a job it words nothing, which is quicker.
class Offers {
 public:
  explicit Offers(const TrainJob* job) : job_(job) {}

  /// Of the candidates, which all mend this fault, the nearest on either side that leave no other. If each leaves one,
  /// the nearest as they are.
  template <typename Section, typename Number>
  std::string nearest(Number Section::*key, const std::function<Values()>& candidates) const {
    if (job_ == nullptr) return "";
    const Values all = candidates();
    const std::string sound = around(key, all, true);
    return sound.empty() ? around(key, all, false) + " would mend that much" : sound + " would work";
  }

  /// ", as would parallel.dp 4", if any of the candidates leaves no fault.
  template <typename Section, typename Number>
  std::string other(std::string_view name, Number Section::*key, const std::function<Values()>& candidates) const {
    const std::string sound = job_ == nullptr ? "" : around(key, candidates(), true);
    return sound.empty() ? "" : fmt::format(", as would {} {}", name, sound);
  }

 private:
  template <typename Section, typename Number>
  std::string around(Number Section::*key, const Values& candidates, bool must_be_sound) const {
    TrainJob trial = *job_;
    Number& value = std::get<Section&>(std::tie(trial.batch, trial.parallel)).*key;
    const std::int64_t wanted = value;
    std::int64_t below = 0, above = 0;
    for (const std::int64_t candidate : candidates) {
      const bool is_nearer =
          candidate < wanted ? candidate > below : candidate > wanted && (above == 0 || candidate < above);
      if (!is_nearer) continue;
      std::tie(trial.batch, trial.parallel) = std::tie(job_->batch, job_->parallel);
      value = static_cast<Number>(candidate);
      if (!must_be_sound || is_sound(trial)) (candidate < wanted ? below : above) = candidate;
    }
    if (below > 0 && above > 0) return fmt::format("{} or {}", below, above);
    return below + above > 0 ? std::to_string(below + above) : "";
  }

  /// Where the job gives `gpus`, dp follows the other degrees and cannot be set.
  bool is_sound(TrainJob& trial) const {
    Parallelism& parallel = trial.parallel;
    if (trial.has_gpus) {
      const std::int64_t replica = parallel.ranks() / parallel.dp;
      if (parallel.dp != job_->parallel.dp || job_->parallel.ranks() % replica != 0) return false;
      parallel.dp = static_cast<std::int32_t>(job_->parallel.ranks() / replica);
    }
    // A global batch that is the default follows the degrees.
    const auto default_batch = [](const TrainJob& job) { return job.batch.micro * job.parallel.dp * job.parallel.pp; };
    if (trial.batch.global == job_->batch.global && job_->batch.global == default_batch(*job_))
      trial.batch.global = default_batch(trial);
    return !faulty_key(trial);
  }

  const TrainJob* job_;
};

Fault batch_fault(const TrainJob& job, const Offers& offers) {
  const Batch& batch = job.batch;
  const std::int64_t dp = job.parallel.dp, cp = job.parallel.cp, round = batch.micro * dp;
  if (batch.global % round != 0) {
    const std::string other =
        batch.global % dp == 0 ? offers.other("batch.micro", &Batch::micro, [&] { return divisors(batch.global / dp); })
                               : offers.other("parallel.dp", &Parallelism::dp, [&] { return divisors(batch.global); });
    return {{"batch.global",
             fmt::format("{} is not a multiple of dp {} x micro {}; {}{}", batch.global, dp, batch.micro,
                         offers.nearest(&Batch::global, [&] { return multiples(round, batch.global); }), other)}};
  }
  if (batch.seq % cp != 0) {
    return {{"parallel.cp", fmt::format("{} does not divide the sequence of {}; {}", cp, batch.seq,
                                        offers.nearest(&Parallelism::cp, [&] { return divisors(batch.seq); }))}};
  }
  return std::nullopt;
}

Fault module_fault(const TrainJob& job, const Offers& offers) {
  const std::int32_t tp = job.parallel.tp, cp = job.parallel.cp;
  const auto cause = [&](std::int32_t tensor, std::int32_t context) {
    return nn::refusal(*job.network, tensor, context);
  };
  if (cause(tp, cp).empty()) return std::nullopt;
  if (!cause(tp, 1).empty()) {
    const auto works = [&](std::int32_t degree) { return cause(degree, 1).empty(); };
    return {{"parallel.tp", fmt::format("{}; {}", cause(tp, 1),
                                        offers.nearest(&Parallelism::tp, [&] { return degrees(tp, works); }))}};
  }
  const auto works = [&](std::int32_t degree) { return job.batch.seq % degree == 0 && cause(tp, degree).empty(); };
  return {{"parallel.cp",
           fmt::format("{}; {}", cause(tp, cp), offers.nearest(&Parallelism::cp, [&] { return degrees(cp, works); }))}};
}

/// Ulysses gives each rank whole heads. Key-value heads that are too few are copied.
Fault ulysses_fault(const TrainJob& job, const Offers& offers) {
  const Parallelism& parallel = job.parallel;
  if (parallel.cp == 1 || parallel.cp_comm != ContextComm::kAllToAll) return std::nullopt;
  for (const Layer& layer : job.network->layers) {
    const auto* core = layer.find<nn::AttentionCore>();
    if (core == nullptr) continue;
    const std::int64_t heads = core->heads / parallel.tp, keys = divide_up(core->key_value_heads, parallel.tp);
    const auto works = [&](std::int32_t cp) { return heads % cp == 0 && (keys % cp == 0 || cp % keys == 0); };
    if (works(parallel.cp)) continue;
    return {{"parallel.cp",
             fmt::format("all_to_all cannot share a rank's {} attention heads and {} key-value heads among {}; {}, "
                         "as would parallel.cp_comm ring",
                         heads, keys, parallel.cp,
                         offers.nearest(&Parallelism::cp, [&] { return degrees(parallel.cp, works); }))}};
  }
  return std::nullopt;
}

Fault expert_fault(const TrainJob& job, const Offers& offers) {
  const Parallelism& parallel = job.parallel;
  const std::int64_t experts = job.network->experts();
  if (experts == 0) {
    if (parallel.ep == 1) return std::nullopt;
    return {{"parallel.ep", fmt::format("is {}, but the model has no experts; 1 would work", parallel.ep)}};
  }
  const std::int64_t ranks = parallel.stage_ranks(), etp = parallel.expert_tp();
  if (ranks % etp != 0) {
    return {{"parallel.etp", fmt::format("{} does not divide a stage's {} ranks; {}", etp, ranks,
                                         offers.nearest(&Parallelism::etp, [&] { return divisors(ranks); }))}};
  }
  const std::int64_t most = std::gcd(experts, ranks / etp);
  if (most % parallel.ep == 0) return std::nullopt;
  const std::int64_t needed = parallel.ep * etp, dp_step = needed / std::gcd(needed, ranks / parallel.dp);
  const std::string other =
      offers.other("parallel.dp", &Parallelism::dp, [&] { return multiples(dp_step, parallel.dp); });
  return {{"parallel.ep", fmt::format("{} must divide both the {} experts and a stage's {} over etp {}; {}{}",
                                      parallel.ep, experts, format_count(ranks, "rank"), etp,
                                      offers.nearest(&Parallelism::ep, [&] { return divisors(most); }), other)}};
}

Fault sharding_fault(const TrainJob& job, const Offers& offers) {
  const Parallelism& parallel = job.parallel;
  const std::int64_t replicas = std::int64_t{parallel.dp} * parallel.cp;
  if (parallel.shard > 0 && replicas % parallel.shard != 0) {
    return {{"parallel.shard", fmt::format("{} does not divide dp x cp = {}; {}", parallel.shard, replicas,
                                           offers.nearest(&Parallelism::shard, [&] { return divisors(replicas); }))}};
  }
  if (parallel.shard > 1 && parallel.zero == 0)
    return {{"parallel.shard", "nothing is sharded at zero 0; parallel.zero 1, 2 or 3 would work"}};
  if (parallel.offload == Offload::kParameters && parallel.zero != 3) {
    return {
        {"parallel.offload",
         fmt::format("parameters can stay on the host only at zero 3, not {}; optimizer would work", parallel.zero)}};
  }
  return std::nullopt;
}

Fault first_fault(const TrainJob& job, const Offers& offers) {
  for (const auto check : {module_fault, ulysses_fault, expert_fault, batch_fault, sharding_fault}) {
    if (Fault fault = check(job, offers)) return fault;
  }
  return size_limit_fault(job);
}

}  // namespace

std::optional<LayoutFault> find_layout_fault(const TrainJob& job) { return first_fault(job, Offers(&job)); }

std::optional<std::string> faulty_key(const TrainJob& job) {
  const Fault fault = first_fault(job, Offers(nullptr));
  return fault ? std::optional(fault->key) : std::nullopt;
}

}  // namespace meshwright
