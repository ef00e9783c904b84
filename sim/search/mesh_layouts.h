#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "sim/search/choices.h"
#include "sim/search/quick_bound.h"

namespace meshwright::search {

std::vector<std::int64_t> divisors(std::int64_t number);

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

/// The layouts that have one set of degrees.
class MeshLayouts {
 public:
  MeshLayouts(const Choices& choices, Parallelism degrees, const Cluster& cluster, const CostModel& cost,
              Outlines& outlines);

  /// Call it once. Choices that would give the same plan are listed as one.
  std::vector<Candidate> list(double room_bytes, CancelToken cancel);
  /// The last reason for which a layout was left out.
  const std::string& obstacle() const { return obstacle_; }

  const Parallelism& degrees() const { return degrees_; }
  /// The microbatch sizes that were too much to plan.
  std::int64_t past_limits() const { return past_limits_; }
  /// These two, only once a layout has been listed. The job is one of the mesh's.
  training::StepContext step_context_for(const TrainJob& job) const;
  const LowerBounds& lower_bounds() const { return *lower_bounds_; }

 private:
  class Lister;
  struct Sharding {
    std::uint8_t zero = 0;
    Offload offload = Offload::kNone;
  };

  bool passes(const std::optional<std::string>& refused_key);
  bool can_start(const Candidate& candidate, TrainJob& job);
  bool is_sound(const TrainJob& job);
  std::vector<Sharding> shardings(TrainJob job);
  std::vector<std::int64_t> chunk_counts(const Value& schedule) const;
  void add_pipeline(const TrainJob& job, const Value& schedule, std::optional<std::int64_t> chunks,
                    std::vector<const PipelineChoice*>& found);
  std::vector<const PipelineChoice*> pipelines(const TrainJob& job);
  void prepare(TrainJob job);
  bool is_too_slow(TrainJob job, const std::vector<std::int64_t>& micros);

  const Choices& choices_;
  Parallelism degrees_;
  const Cluster& cluster_;
  const CostModel& cost_;
  Outlines& outlines_;
  std::optional<training::StepContext> step_context_;
  std::optional<LowerBounds> lower_bounds_;
  std::deque<PipelineChoice> pipelines_;
  std::string obstacle_;
  std::int64_t past_limits_ = 0;
};

}  // namespace meshwright::search
