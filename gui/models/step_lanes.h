#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/import/training_runs.h"
#include "gui/models/timeline.h"
#include "sim/compare/walk.h"

/// A profiler trace, and the prediction or the run that stands beside it.
namespace meshwright::gui {

using SharedTimeline = std::shared_ptr<const meshwright::Timeline>;

/// The most typical step of a timeline, for some of its ranks, from time zero.
struct StepLanes {
  /// A slice's `op` is its place in the rank's timeline, and its `category` a Category.
  struct Row {
    Rank rank = 0;
    const RankTimeline* source = nullptr;
    Lane host, work, waits, communication;
  };

  /// Without a timeline, only the step's time is known.
  StepLanes(std::string its_title, double its_step_s, SharedTimeline its_timeline = nullptr,
            const std::vector<Rank>& ranks = {});

  std::string title;
  double step_s = 0;
  double end_s = 0;  // of the last row's step
  SharedTimeline timeline;
  std::vector<Row> rows;
};

/// A few of the timeline's ranks, evenly spread, with the slow one among them.
std::vector<Rank> ranks_to_draw(const meshwright::Timeline& timeline, std::optional<Rank> slow);

/// What the trace view draws.
struct BesideTrace {
  /// Either may be null. Without a trace, the job's `measured` time stands for it.
  BesideTrace(const SharedAnalysis& analysis, const std::shared_ptr<const api::ImportedTrace>& trace);

  std::vector<StepLanes> steps;
  /// From the prediction; else the trace's own parts, from zero.
  Walk walk;
  bool predicted = false;
  std::string verdict;
  /// Why the trace cannot be of the job.
  std::string mismatch;
};

/// A step's parts as a walk from nothing.
Walk walk_through(const Named<double>& parts);

}  // namespace meshwright::gui
