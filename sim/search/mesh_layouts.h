#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "sim/search/shape_lister.h"

namespace meshwright::search {

std::vector<std::int64_t> divisors(std::int64_t number);

/// The layouts that have one set of degrees.
class MeshLayouts {
 public:
  MeshLayouts(const Choices& choices, Parallelism degrees, const Cluster& cluster, const CostModel& cost,
              Outlines& outlines);

  /// Call it once. Choices that would give the same plan are listed as one.
  std::vector<Candidate> list(LayerLibraries& libraries, double room_bytes, CancelToken cancel);
  /// The last reason for which a layout was left out, or the last that lay in a key which the job fixes.
  const std::string& obstacle() const { return fixed_obstacle_.empty() ? obstacle_ : fixed_obstacle_; }

  const Parallelism& degrees() const { return degrees_; }
  /// The microbatch sizes that were too much to plan.
  std::int64_t past_limits() const { return past_limits_; }
  /// These two, only once a layout has been listed. The job is one of the mesh's.
  training::StepContext step_context_for(const TrainJob& job) const;
  const LowerBounds& lower_bounds() const { return *lower_bounds_; }

 private:
  bool passes(const std::optional<std::string>& refused_key);
  bool can_start(const Candidate& candidate, TrainJob& job);
  bool is_sound(const TrainJob& job);
  std::vector<Sharding> shardings(TrainJob job);
  std::vector<std::int64_t> chunk_counts(const Value& schedule) const;
  void add_pipeline(const TrainJob& job, const Value& schedule, std::optional<std::int64_t> chunks,
                    std::vector<const PipelineChoice*>& found);
  std::vector<const PipelineChoice*> pipelines(const TrainJob& job);
  void prepare(TrainJob job);
  bool is_too_slow(TrainJob job, const std::vector<std::int64_t>& micros, LayerLibraries& libraries);
  ShapeLister::Mesh lister_mesh(LayerLibraries& libraries) {
    return {choices_, cost_, *lower_bounds_, libraries, obstacle_};
  }

  const Choices& choices_;
  Parallelism degrees_;
  const Cluster& cluster_;
  const CostModel& cost_;
  Outlines& outlines_;
  std::optional<training::StepContext> step_context_;
  std::optional<LowerBounds> lower_bounds_;
  std::deque<PipelineChoice> pipelines_;
  std::string obstacle_, fixed_obstacle_;
  std::int64_t past_limits_ = 0;
};

}  // namespace meshwright::search
