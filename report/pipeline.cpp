#include "report/pipeline.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/pipeline/picture.h"
#include "model/pipeline/planned_schedule.h"
#include "sim/kinds/pipeline.h"

namespace meshwright::report {
namespace {

using Rows = std::vector<std::vector<std::string>>;

int terminal_columns() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 120;
}

Rows schedule_rows(const Plan& plan) {
  const auto& described = plan.description.get<PipelineDescription>();
  std::vector<std::int32_t> fullest;
  const std::vector<double>& peaks = described.rank_peak_activations;
  for (std::int32_t rank = 0; rank < std::ssize(peaks); ++rank) {
    if (peaks[rank] == described.peak_activations) fullest.push_back(rank);
  }
  const Field limit = Field(plan.job)["max_activations"];
  const bool past_limit = limit && described.peak_activations > limit.number() + 1e-9;
  return {{"schedule",
           fmt::format("{}: {} on {}, {} microbatch{}", printable(described.schedule),
                       format_count(std::ssize(described.rank_of_stage), "stage"), format_count(plan.ranks(), "rank"),
                       format_count(described.microbatches), described.microbatches == 1 ? "" : "es")},
          {"activations", fmt::format("at most {:g} at once, on rank{} {}{}", described.peak_activations,
                                      fullest.size() == 1 ? "" : "s", format_ranges(fullest),
                                      past_limit ? "; only schedule auto keeps to max_activations" : "")}};
}

/// Without a trace, the actions are placed by the job's times.
std::string picture(const Plan& plan, const Trace& trace) {
  const PlannedSchedule planned = schedule_of_plan(plan);
  const Timetable timed = trace.classes.empty()
                              ? time_schedule(planned.schedule, plan.description.get<PipelineDescription>().times)
                              : traced_timetable(planned, trace);
  return "\n" + draw_schedule(planned.schedule, timed, terminal_columns());
}

}  // namespace

std::string pipeline_plan_report(const Planned& planned) {
  return format_table(schedule_rows(planned.plan)) + picture(planned.plan, {});
}

std::string pipeline_sim_report(const Planned& planned, const Prediction& prediction) {
  const auto& figures = prediction.figures.get<PipelinePrediction>();
  Rows rows = schedule_rows(planned.plan);
  rows.push_back({"bubble", fmt::format("{:.2f}%: a rank computes for {} of a span of {}", 100 * figures.bubble,
                                        format_seconds(figures.busy_s), format_seconds(figures.span_s))});
  return format_table(rows) + picture(planned.plan, prediction.simulation.trace);
}

}  // namespace meshwright::report
