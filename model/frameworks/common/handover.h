#pragma once

#include <string>
#include <vector>

#include "model/frameworks/export.h"
#include "model/training/job/train_job.h"

namespace meshwright::exchange {

/// A planned layout on its way to a framework.
struct Handover {
  TrainJob job;
  const Cluster& cluster;
  std::string schedule;
  /// The layers of each stage.
  std::vector<std::vector<const Layer*>> stages;
  std::vector<std::string> refusals;
  std::vector<std::string> notes;

  std::int64_t chunks() const { return std::ssize(stages) / job.parallel.pp; }
  /// Of each stage.
  std::vector<std::int64_t> blocks() const;
  /// Those of data.steps or of the budget, or 0.
  std::int64_t steps() const;
  /// Whether there are ranks to shard the state over.
  bool has_replicas() const;

  void refuse_if(bool unable, std::string_view key, std::string_view cause);
  /// Innermost first. Axes of one rank may lie anywhere.
  bool has_order(const std::vector<Axis>& order) const;
};

/// Each gives the file's text, which counts for nothing if it has added a refusal.
std::string write_megatron(Handover& layout);
std::string write_torchtitan(Handover& layout);
std::string write_deepspeed(Handover& layout);
std::string write_paddle(Handover& layout);

inline const std::vector<Axis> kUsualOrder = {Axis::kTensor, Axis::kContext, Axis::kData, Axis::kPipeline};

}  // namespace meshwright::exchange
