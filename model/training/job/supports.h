#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/training/job/train_job.h"

namespace meshwright {

/// What a framework can run: the `supports` key of its profile. A key that is left out sets no limit.
struct Supports {
  bool context_parallel = true;
  bool expert_parallel = true;
  std::vector<std::int32_t> zero = {0, 1, 2, 3};
  /// The sharding stages that go with a pipeline; by default the same.
  std::vector<std::int32_t> pipeline_zero = zero;
  /// Its values under tensor parallelism.
  std::vector<bool> sequence_parallel = {false, true};
  bool experts_need_sequence_parallel = false;
  /// The sharding stages at which the optimiser can be offloaded, and whether parameters can.
  std::vector<std::int32_t> optimizer_offload = {0, 1, 2, 3};
  bool parameter_offload = true;
  /// `selective` stands for a choice of modules too.
  std::vector<std::string> recompute = {"none", "selective", "per_op", "layers", "full"};
  /// The first is its default.
  std::vector<std::string> cp_comm = {"ring", "all_gather", "all_to_all"};

  std::vector<std::string> schedules = {"gpipe", "1f1b", "interleaved", "zb-h1", "zb-h2", "zb-v", "dualpipev", "auto"};
  /// With several chunks a rank, the microbatches are a multiple of the pipeline's ranks; for DualPipeV, at least
  /// twice.
  bool whole_rounds = false;
  /// Stages can be cut anywhere, and not only by the framework's own rule.
  bool any_split = true;
  /// Every stage has as many blocks, or with `end_slots` as many layers if the embedding and the head count.
  bool equal_stages = false;
  bool end_slots = true;

  /// Each of these three gives the key that the framework cannot follow, if any. They leave the rest unread.
  std::optional<std::string> refused_degree(const TrainJob& job) const;
  std::optional<std::string> refused_sharding(const Parallelism& parallel) const;
  std::optional<std::string> refused_stages(const TrainJob& job, std::string_view schedule, std::int32_t chunks) const;
  bool allows(const Recompute& choice) const;
};

Supports read_supports(const Framework& framework);

}  // namespace meshwright
