#include "sim/engine/simulate.h"

#include "sim/engine/explain.h"
#include "sim/engine/rank_time.h"
#include "sim/engine/tracing.h"

namespace meshwright {

Simulation simulate(const Plan& plan, const Cluster& cluster, const SimOptions& options) {
  using namespace engine;
  const Fabric fabric(cluster, plan.ranks());
  const Outlines outlines = outline_plan(plan, cluster);
  const Wiring wiring = wire_plan(plan, outlines, fabric, options.cancel);
  const Folding folding = options.fold ? fold(plan, outlines, wiring, fabric, options.cancel) : unfolded(plan, wiring);
  System system = fold_system(plan, outlines, wiring, folding, fabric);
  if (!plan.runtime.bare)
    system.launch = to_ticks(plan.runtime.launch_s > 0 ? plan.runtime.launch_s : cluster.device.launch_s);
  Tasks tasks = expand_tasks(system, options.cancel);
  Record record;
  const Ticks step = run_tasks(system, tasks, options.trace ? &record : nullptr, options.cancel);

  Simulation simulation{.time_s = to_seconds(step)};
  for (std::size_t actor = 0; actor < system.actors.size(); ++actor) {
    simulation.classes.push_back(account_for(plan, tasks.of_actor(actor), step));
  }
  for (Rank rank = 0; rank < plan.ranks(); ++rank)
    simulation.classes[folding.ranks.class_of[rank]].ranks.push_back(rank);
  if (!options.trace) return simulation;
  const std::vector<Place> places = places_of(tasks);
  record.history.cover(step);
  simulation.trace = trace_of(system, tasks, record, places);
  simulation.explanation = explain({plan, fabric, outlines, wiring, folding, system, tasks, record, places, step});
  for (std::size_t actor = 0; actor < system.actors.size(); ++actor) {
    simulation.trace.classes[actor].ranks = simulation.classes[actor].ranks;
  }
  return simulation;
}

}  // namespace meshwright
