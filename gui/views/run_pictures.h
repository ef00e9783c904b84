#pragma once

#include <memory>
#include <vector>

#include "api/compare.h"
#include "gui/models/step_lanes.h"
#include "gui/paint/scene.h"
#include "sim/regress/reports.h"
#include "sim/store/run_summary.h"

/// What the runs view draws below its table.
namespace meshwright::gui {

/// A stored run, with its timeline if it kept a trace.
struct ShownRun {
  ShownRun(LoadedRun loaded, CancelToken cancel);
  ShownRun(const ShownRun&) = delete;

  LoadedRun run;
  std::optional<TracedPlan> traced;
  std::optional<Timeline> timeline;
};

/// One run, or two and how they differ.
struct RunPair {
  /// With one id, a measured run comes with its prediction.
  RunPair(const api::Storage& storage, const std::vector<RunId>& ids, CancelToken cancel);

  std::vector<std::unique_ptr<ShownRun>> runs;
  /// Of the last run.
  RunSummary summary;
  std::optional<SuiteResult> suite;
  std::optional<Comparison> comparison;
  /// For an imported sweep, in place of the comparison.
  std::optional<api::SweepErrors> sweep;
  /// Why a run stands without the prediction that its job should give.
  std::string problem;
  /// Where a run is a profiler trace, these are drawn in place of the plans' timelines.
  std::vector<StepLanes> steps;
};

void draw_runs(Scene& scene, QRectF area, const RunPair& pair);
/// A suite's verdicts, failures first, from the one at `first`.
void draw_verdicts(Scene& scene, QRectF area, SuiteResult result, int first);
inline constexpr double kVerdictRow = 23;

/// Measured and predicted time of one job's runs, oldest first.
void draw_trend(Scene& scene, QRectF area, const std::vector<const RunRecord*>& runs, RunId marked,
                const std::function<void(RunId)>& choose);

}  // namespace meshwright::gui
