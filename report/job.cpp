#include "report/job.h"

#include "model/base/text.h"
#include "model/base/units.h"
#include "model/collective/collective_job.h"
#include "model/reshard/description.h"
#include "report/collective.h"
#include "report/explanation.h"
#include "report/figures.h"
#include "report/flows.h"
#include "report/links.h"
#include "report/load.h"
#include "report/pipeline.h"
#include "report/reshard.h"
#include "report/style.h"
#include "report/train.h"
#include "sim/kinds/flows.h"
#include "sim/kinds/links.h"
#include "sim/kinds/load.h"
#include "sim/kinds/pipeline.h"
#include "sim/kinds/train.h"

namespace meshwright::report {
namespace {

struct Reports {
  std::string (*plan)(const Planned&) = [](const Planned&) { return std::string(); };
  std::string (*sim)(const Planned&, const Prediction&) = nullptr;
  /// Its own report says where the time goes, so the critical path comes only when asked for.
  bool has_breakdown = false;
};

/// A description that has no words of its own shows as a table of its numbers.
Reports reports_for(const AnyRecord& description) {
  if (description.get_if<TrainingDescription>()) return {train_plan_report, train_sim_report, true};
  if (description.get_if<ReshardDescription>())
    return {reshard_plan_report,
            [](const Planned& planned, const Prediction&) { return reshard_summary(planned.plan); }};
  if (description.get_if<LoadDescription>()) return {load_plan_report, load_sim_report};
  if (description.get_if<PipelineDescription>()) return {pipeline_plan_report, pipeline_sim_report};
  if (description.get_if<FlowsDescription>()) return {flows_plan_report, flows_sim_report};
  if (description.get_if<CollectiveDescription>()) return {.sim = collective_sim_report};
  if (description.get_if<LinksDescription>()) return {.sim = links_sim_report};
  return {[](const Planned& planned) { return figure_table(planned.plan.description.value()); },
          [](const Planned&, const Prediction& prediction) { return figure_table(prediction.figures.value()); }};
}

}  // namespace

std::string headline(const api::PlannedJob& job) {
  const std::string& kind = job.plan.kind;
  return bold(
      printable(fmt::format("{}{}, {} on {}{}, plan {}", job.name == kind ? "" : job.name + ": ", kind,
                            format_count(job.plan.ranks(), "rank"), job.cluster.name,
                            job.cluster.calibrated ? "" : " (uncalibrated: see `meshwright calibrate`)", job.hash)));
}

std::string sim_headline(const api::PlannedJob& job, const Prediction& prediction) {
  return fmt::format("{}\nPredicted time: {}\n", headline(job), bold(format_seconds(prediction.simulation.time_s)));
}

std::string plan_report(const Planned& planned) { return reports_for(planned.plan.description).plan(planned); }

std::string sim_report(const Planned& planned, const Prediction& prediction, bool explains) {
  const Reports reports = reports_for(planned.plan.description);
  return reports.sim(planned, prediction) +
         (explains || !reports.has_breakdown ? bottleneck_line(prediction.simulation) : "") +
         (explains ? explanation_report(prediction.simulation) : "");
}

}  // namespace meshwright::report
