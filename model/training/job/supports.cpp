#include "model/training/job/supports.h"

#include <algorithm>

namespace meshwright {
namespace {

template <typename Item>
bool has(const std::vector<Item>& items, const Item& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

void read_stages(const Field& field, std::vector<std::int32_t>& stages) {
  if (!field) return;
  stages.clear();
  for (const Field& stage : field.items()) stages.push_back(static_cast<std::int32_t>(stage.integer(0, 3)));
}

/// `names` starts as all that are known.
void read_names(const Field& field, std::vector<std::string>& names) {
  if (!field) return;
  std::vector<std::string> given;
  for (const Field& name : field.items()) given.push_back(names[name.choice(names)]);
  names = std::move(given);
}

}  // namespace

std::optional<std::string> Supports::refused_degree(const TrainJob& job) const {
  const Parallelism& parallel = job.parallel;
  // Each context-parallel rank takes a piece from both ends of the sequence.
  if (parallel.cp > 1 && (!context_parallel || job.batch.seq % (2 * std::int64_t{parallel.cp}) != 0))
    return "parallel.cp";
  if (parallel.cp > 1 && !has(cp_comm, std::string(name_of(parallel.cp_comm)))) return "parallel.cp_comm";
  if (parallel.ep > 1 && !expert_parallel) return "parallel.ep";
  if (parallel.tp == 1) return std::nullopt;
  const bool experts = job.network->experts() > 0;
  const bool works = parallel.sequence_parallel ? job.batch.seq / parallel.cp % parallel.tp == 0
                                                : !(experts && experts_need_sequence_parallel);
  if (!works || !has(sequence_parallel, parallel.sequence_parallel)) return "parallel.sequence_parallel";
  return std::nullopt;
}

std::optional<std::string> Supports::refused_sharding(const Parallelism& parallel) const {
  if (!has(parallel.pp > 1 ? pipeline_zero : zero, parallel.zero)) return "parallel.zero";
  if (parallel.offload == Offload::kOptimizer && !has(optimizer_offload, parallel.zero)) return "parallel.offload";
  if (parallel.offload == Offload::kParameters && !parameter_offload) return "parallel.offload";
  return std::nullopt;
}

std::optional<std::string> Supports::refused_stages(const TrainJob& job, std::string_view schedule,
                                                    std::int32_t chunks) const {
  if (whole_rounds && chunks > 1 && job.microbatches() % job.parallel.pp != 0) return "pipeline.chunks";
  if (whole_rounds && schedule == "dualpipev" && job.microbatches() < 2 * std::int64_t{job.parallel.pp})
    return "pipeline.schedule";
  if (!equal_stages || !job.network->is_language_model()) return std::nullopt;
  const std::int64_t blocks = job.network->blocks(), stages = std::int64_t{job.parallel.pp} * chunks;
  if (blocks % stages == 0 || (end_slots && (blocks + 2) % stages == 0)) return std::nullopt;
  return chunks > 1 ? "pipeline.chunks" : "parallel.pp";
}

bool Supports::allows(const Recompute& choice) const {
  if (choice.kind == Recompute::Kind::kFull) return has<std::string>(recompute, choice.layers ? "layers" : "full");
  if (choice.kind == Recompute::Kind::kPerOp) return has<std::string>(recompute, "per_op");
  return has<std::string>(recompute, choice.kind == Recompute::Kind::kNone ? "none" : "selective");
}

Supports read_supports(const Framework& framework) {
  const Field field(framework.supports, "framework.supports");
  field.allow_only({"context_parallel", "expert_parallel", "zero", "pipeline_zero", "sequence_parallel",
                    "experts_need_sequence_parallel", "optimizer_offload", "parameter_offload", "recompute", "cp_comm",
                    "schedules", "whole_rounds", "any_split", "equal_stages", "end_slots"});
  Supports supports;
  for (const auto& [key, flag] : {std::pair{"context_parallel", &supports.context_parallel},
                                  {"expert_parallel", &supports.expert_parallel},
                                  {"experts_need_sequence_parallel", &supports.experts_need_sequence_parallel},
                                  {"parameter_offload", &supports.parameter_offload},
                                  {"whole_rounds", &supports.whole_rounds},
                                  {"end_slots", &supports.end_slots},
                                  {"any_split", &supports.any_split},
                                  {"equal_stages", &supports.equal_stages}})
    *flag = field[key].flag_or(*flag);
  read_stages(field["zero"], supports.zero);
  read_stages(field["optimizer_offload"], supports.optimizer_offload);
  supports.pipeline_zero = supports.zero;
  read_stages(field["pipeline_zero"], supports.pipeline_zero);
  read_names(field["recompute"], supports.recompute);
  read_names(field["cp_comm"], supports.cp_comm);
  read_names(field["schedules"], supports.schedules);
  if (const Field values = field["sequence_parallel"]) {
    supports.sequence_parallel.clear();
    for (const Field& value : values.items()) supports.sequence_parallel.push_back(value.flag());
  }
  return supports;
}

}  // namespace meshwright
