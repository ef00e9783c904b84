#include "sim/kinds/flows.h"

#include "model/plan/flatten.h"
#include "sim/kinds/kinds.h"

namespace meshwright {
namespace {

std::vector<double> finish_times(const Plan& plan, const Trace& trace) {
  std::vector<double> times(plan.names.size());
  for (const RankTrace& ranks : trace.classes) {
    const std::vector<ExecutedOp> ops = executed_ops(plan.program_of(ranks.ranks.front()));
    for (std::size_t op = 0; op < ops.size(); ++op) {
      if (ops[op].label.name != kNone) times[ops[op].label.name] = static_cast<double>(ranks.end[op]) / 1e9;
    }
  }
  return times;
}

FlowsPrediction predicted(const Plan& plan, const Cluster& cluster, const Simulation& simulation) {
  const Trace& trace = simulation.trace;
  return {trace.classes.empty() ? finish_times(plan, simulate(plan, cluster).trace) : finish_times(plan, trace)};
}

}  // namespace

JobKind flows_kind() {
  return {.name = "flows",
          .marks = {"flows"},
          .plan = plan_flows,
          .description = &read_record<FlowsDescription>,
          .predicted = predicted};
}

}  // namespace meshwright
