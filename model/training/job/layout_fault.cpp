#include <algorithm>
#include <numeric>

#include "model/base/rounding.h"
#include "model/base/units.h"
#include "model/nn/degrees.h"
#include "model/nn/modules/attention_core.h"
#include "model/training/job/size_limits.h"

namespace meshwright {
namespace {

using Fault = std::optional<LayoutFault>;

/// The divisors of `whole` on either side of `wanted`: "4 or 8".
std::string nearest_divisors(std::int64_t whole, std::int64_t wanted) {
  std::int64_t below = 1, above = 0;
  for (std::int64_t small = 1; small * small <= whole; ++small) {
    if (whole % small != 0) continue;
    for (const std::int64_t divisor : {small, whole / small}) {
      if (divisor < wanted) below = std::max(below, divisor);
      if (divisor > wanted && (above == 0 || divisor < above)) above = divisor;
    }
  }
  return above == 0 ? std::to_string(below) : fmt::format("{} or {}", below, above);
}

std::string nearest_multiples(std::int64_t unit, std::int64_t wanted) {
  const std::int64_t below = wanted / unit * unit;
  return below == 0 ? std::to_string(unit) : fmt::format("{} or {}", below, below + unit);
}

Fault batch_fault(const TrainJob& job) {
  const Batch& batch = job.batch;
  const std::int64_t dp = job.parallel.dp, cp = job.parallel.cp, round = batch.micro * dp;
  if (batch.global % round != 0) {
    const std::string other = batch.global % dp == 0 ? "batch.micro " + nearest_divisors(batch.global / dp, batch.micro)
                              : batch.global % batch.micro == 0
                                  ? "parallel.dp " + nearest_divisors(batch.global / batch.micro, dp)
                                  : "";
    return {{"batch.global",
             fmt::format("{} is not a multiple of dp {} x micro {}; {} would work{}", batch.global, dp, batch.micro,
                         nearest_multiples(round, batch.global), other.empty() ? "" : ", as would " + other)}};
  }
  if (batch.seq % cp != 0) {
    return {{"parallel.cp", fmt::format("{} does not divide the sequence of {}; {} would work", cp, batch.seq,
                                        nearest_divisors(batch.seq, cp))}};
  }
  return std::nullopt;
}

/// The degrees on either side of `wanted` that pass the test: "4 or 8".
template <typename Test>
std::string nearest_degrees(std::int32_t wanted, const Test& works) {
  std::int32_t below = wanted - 1, above = wanted + 1;
  while (below > 1 && !works(below)) --below;
  while (above <= 2 * wanted && !works(above)) ++above;
  return above > 2 * wanted ? std::to_string(below) : fmt::format("{} or {}", below, above);
}

Fault module_fault(const TrainJob& job) {
  const std::int32_t tp = job.parallel.tp, cp = job.parallel.cp;
  const auto cause = [&](std::int32_t tensor, std::int32_t context) {
    return nn::refusal(*job.network, tensor, context);
  };
  if (cause(tp, cp).empty()) return std::nullopt;
  if (!cause(tp, 1).empty()) {
    const auto works = [&](std::int32_t degree) { return cause(degree, 1).empty(); };
    return {{"parallel.tp", fmt::format("{}; {} would work", cause(tp, 1), nearest_degrees(tp, works))}};
  }
  const auto works = [&](std::int32_t degree) { return job.batch.seq % degree == 0 && cause(tp, degree).empty(); };
  return {{"parallel.cp", fmt::format("{}; {} would work", cause(tp, cp), nearest_degrees(cp, works))}};
}

/// Ulysses gives each rank whole heads. Key-value heads that are too few are copied.
Fault ulysses_fault(const TrainJob& job) {
  const Parallelism& parallel = job.parallel;
  if (parallel.cp == 1 || parallel.cp_comm != ContextComm::kAllToAll) return std::nullopt;
  for (const Layer& layer : job.network->layers) {
    const auto* core = layer.find<nn::AttentionCore>();
    if (core == nullptr) continue;
    const std::int64_t heads = core->heads / parallel.tp, keys = divide_up(core->key_value_heads, parallel.tp);
    const auto works = [&](std::int32_t cp) { return heads % cp == 0 && (keys % cp == 0 || cp % keys == 0); };
    if (works(parallel.cp)) continue;
    return {{"parallel.cp",
             fmt::format("all_to_all cannot share a rank's {} attention heads and {} key-value heads among {}; {} "
                         "would work, as would parallel.cp_comm ring",
                         heads, keys, parallel.cp, nearest_degrees(parallel.cp, works))}};
  }
  return std::nullopt;
}

Fault expert_fault(const TrainJob& job) {
  const Parallelism& parallel = job.parallel;
  const std::int64_t experts = job.network->experts();
  if (experts == 0) {
    if (parallel.ep == 1) return std::nullopt;
    return {{"parallel.ep", fmt::format("is {}, but the model has no experts; 1 would work", parallel.ep)}};
  }
  const std::int64_t ranks = parallel.stage_ranks(), etp = parallel.expert_tp();
  if (ranks % etp != 0) {
    return {{"parallel.etp", fmt::format("{} does not divide a stage's {} ranks; {} would work", etp, ranks,
                                         nearest_divisors(ranks, etp))}};
  }
  const std::int64_t most = std::gcd(experts, ranks / etp);
  if (most % parallel.ep == 0) return std::nullopt;
  const std::int64_t needed = parallel.ep * etp, dp_step = needed / std::gcd(needed, ranks / parallel.dp);
  const std::string other =
      experts % parallel.ep == 0 ? ", as would parallel.dp " + nearest_multiples(dp_step, parallel.dp) : "";
  return {{"parallel.ep",
           fmt::format("{} must divide both the {} experts and a stage's {} over etp {}; {} would work{}", parallel.ep,
                       experts, format_count(ranks, "rank"), etp, nearest_divisors(most, parallel.ep), other)}};
}

Fault sharding_fault(const TrainJob& job) {
  const Parallelism& parallel = job.parallel;
  const std::int64_t replicas = std::int64_t{parallel.dp} * parallel.cp;
  if (parallel.shard > 0 && replicas % parallel.shard != 0) {
    return {{"parallel.shard", fmt::format("{} does not divide dp x cp = {}; {} would work", parallel.shard, replicas,
                                           nearest_divisors(replicas, parallel.shard))}};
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

}  // namespace

std::optional<LayoutFault> find_layout_fault(const TrainJob& job) {
  for (const auto check : {module_fault, ulysses_fault, expert_fault, batch_fault, sharding_fault, size_limit_fault}) {
    if (Fault fault = check(job)) return fault;
  }
  return std::nullopt;
}

}  // namespace meshwright
