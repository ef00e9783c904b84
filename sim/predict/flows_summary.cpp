#include "sim/predict/flows_summary.h"

#include "model/plan/flatten.h"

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

}  // namespace

void summarize_flows(const Plan& plan, const Cluster& cluster, Prediction& prediction) {
  const Trace& trace = prediction.simulation.trace;
  const auto times =
      trace.classes.empty() ? finish_times(plan, simulate(plan, cluster).trace) : finish_times(plan, trace);
  prediction.summary.set("finish_s", Value::list(times));
}

}  // namespace meshwright
