#pragma once

#include "sim/search/quick_bound.h"

namespace meshwright::search {

/// A schedule for a mesh and a microbatch size.
struct PipelineChoice {
  /// The job's `pipeline`, but for its split_spec.
  Value keys;
  std::int32_t chunks = 1;
  /// By the framework. Only a pinned schedule can be without.
  bool supported = true;
  ScheduleOutline outline;
};

class MeshLayouts;

/// One layout. It points into its mesh.
struct Candidate {
  Bound bound;
  const MeshLayouts* mesh = nullptr;
  const PipelineChoice* pipeline = nullptr;
  /// Null for the framework's own rule.
  const Value* split = nullptr;
  Recompute recompute;
  std::int32_t micro = 1;
  std::uint8_t zero = 0;
  Offload offload = Offload::kNone;
  bool sequence_parallel = false;

  void apply_to(TrainJob& job) const;
};

struct Sharding {
  std::uint8_t zero = 0;
  Offload offload = Offload::kNone;
};

}  // namespace meshwright::search
