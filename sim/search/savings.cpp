#include "sim/search/savings.h"

#include <algorithm>
#include <utility>

namespace meshwright::search {
namespace {

bool smaller_microbatch(TrainJob& job) {
  const std::int64_t own = job.batch.global / job.parallel.dp;
  std::int64_t micro = job.batch.micro / 2;
  while (micro > 0 && own % micro != 0) --micro;
  if (micro > 0) job.batch.micro = micro;
  return micro > 0;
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

}  // namespace

bool more_sharding(TrainJob& job) {
  return job.parallel.dp * job.parallel.cp > 1 && job.parallel.zero < 3 && ++job.parallel.zero > 0;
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

}  // namespace meshwright::search
