#pragma once

#include <string>
#include <vector>

#include "gui/models/analysis.h"
#include "model/pipeline/planned_schedule.h"
#include "model/training/description.h"

namespace meshwright::gui {

struct StagedLayer {
  std::string name;
  int stage = 0;
  /// What `split_spec` counts. The embedding, the head and the like are not.
  bool is_block = false;
  /// Kernel time for one microbatch.
  double forward_s = 0;
  double backward_s = 0;
  /// The entry of the plan's `globals` for its output; null if that is not global.
  const GlobalOutput* global = nullptr;
};

/// A plan's stages and schedule. The analysis must outlive it.
struct PipelinePicture {
  explicit PipelinePicture(const Analysis& analysis);

  /// How many blocks come before each stage, then all of them.
  std::vector<int> blocks_before() const;
  /// How far the split ahead of `stage` can move while every stage keeps some work, in blocks before it.
  std::pair<int, int> split_range(int stage) const;
  /// The `split_spec` with that split moved.
  std::string split_spec(int stage, int blocks) const;

  std::string schedule_name;
  double bubble = 0;
  PlannedSchedule planned;
  Timetable timetable;
  /// Empty for a job that has a schedule but no model.
  std::vector<StagedLayer> layers;
  int stages = 0;
};

}  // namespace meshwright::gui
