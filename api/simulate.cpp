#include "api/simulate.h"

#include "api/output_file.h"
#include "model/base/files.h"
#include "model/job/doubts.h"
#include "model/job/job.h"
#include "model/plan/perfetto.h"
#include "model/plan/traffic.h"
#include "sim/search/remedy.h"

namespace meshwright::api {
namespace {

Simulated simulate_input(JobInput input, const SimRequest& request, CancelToken cancel) {
  Simulated run{plan_input(std::move(input), false, cancel)};
  run.prediction = predict(run.job.plan, run.job.cluster, {.cancel = cancel});
  if (!request.defers_remedy) add_remedy(run.job.plan, run.job.cluster, run.prediction, cancel);
  run.recv_bytes = most_received_bytes(run.job.plan);
  return run;
}

void store(const Storage& storage, Simulated& run) {
  if (storage.no_store) return;
  run.run_id = storage.add(simulated_record(run.job, run.prediction), &run.job.plan, &run.prediction.simulation.trace);
}

}  // namespace

SimResult simulate(const SimRequest& request, const Context& context) {
  for (std::size_t i = 0; i < request.vs.size(); ++i) {
    if (is_override(request.vs[i])) continue;
    refuse_option(fmt::format("--vs[{}]", i),
                  fmt::format("'{}' is not key=value; put the job before --vs", request.vs[i]));
  }
  require_output_file("--trace", request.trace, request.storage, request.job.words());
  JobInput input = request.job.read(context);
  std::optional<JobInput> changed;
  if (!request.vs.empty()) apply_overrides(changed.emplace(input), request.vs);
  SimResult result{simulate_input(std::move(input), request, context.cancel)};
  if (changed) {
    result.vs = simulate_input(std::move(*changed), request, context.cancel);
    result.vs->changes = request.vs;
  }
  const PlannedJob& last = result.vs ? result.vs->job : result.job;
  for (const std::string& doubt : doubts_about(last.plan.job, last.cluster, last.plan.ranks()))
    context.warn("warning: " + doubt);
  if (request.trace) write_file(*request.trace, perfetto_json(result.job.plan, result.prediction.simulation.trace));
  store(request.storage, result);
  if (result.vs) store(request.storage, *result.vs);
  return result;
}

std::optional<Remedy> find_remedy(const Simulated& simulated, const Context& context) {
  return cheapest_remedy(simulated.job.plan, simulated.job.cluster, context.cancel);
}

}  // namespace meshwright::api
