#include "sim/engine/simulate.h"

#include "model/base/limit_error.h"
#include "model/base/units.h"
#include "sim/engine/explain.h"
#include "sim/engine/rank_time.h"
#include "sim/engine/shortcuts.h"
#include "sim/engine/tracing.h"

namespace meshwright {
namespace {

using namespace engine;

/// Each takes about 1 KB.
constexpr std::int64_t kMostSends = 2'500'000;

const Plan& within_limits(const Plan& plan) {
  std::int64_t sends = 0;
  for (const Program& program : plan.programs) {
    for (const Op& op : program.ops()) {
      if (const auto* exchange = std::get_if<Exchange>(&op.action)) sends += std::ssize(exchange->sends);
    }
  }
  if (sends > kMostSends) {
    throw LimitError("the plan is too large to simulate: it has {} distinct sends, and the limit is {}",
                     format_count(sends), format_count(kMostSends));
  }
  return plan;
}

Ticks launch_time(const Plan& plan, const Cluster& cluster) {
  if (plan.runtime.bare) return 0;
  return to_ticks(plan.runtime.launch_s > 0 ? plan.runtime.launch_s : cluster.device.launch_s);
}

/// Each member is made from those before it, and may point into them.
struct Prepared {
  Prepared(const Plan& plan, const Cluster& cluster, bool folded, CancelToken cancel)
      : fabric(cluster, plan.ranks(), plan.runtime.segment_nodes),
        outlines(outline_plan(within_limits(plan), cluster)),
        wiring(wire_plan(plan, outlines, fabric, cancel)),
        folding(folded ? fold(plan, outlines, wiring, fabric, cancel) : unfolded(plan, wiring)),
        system(fold_system(plan, outlines, wiring, folding, fabric, launch_time(plan, cluster))) {}

  Fabric fabric;
  Outlines outlines;
  Wiring wiring;
  Folding folding;
  System system;
};

}  // namespace

Simulation simulate(const Plan& plan, const Cluster& cluster, const SimOptions& options) {
  const Prepared prepared(plan, cluster, options.fold, options.cancel);
  const auto& [fabric, outlines, wiring, folding, system] = prepared;
  Record record;
  Record* const wanted = options.trace ? &record : nullptr;
  const Run run =
      options.skip_periods ? StepRunner(system).run(wanted, options.cancel) : run_whole(system, wanted, options.cancel);
  const auto& [tasks, steady, step] = run;

  Simulation simulation{.time_s = to_seconds(step), .skipped_periods = steady.extra};
  for (std::size_t rank_class = 0; rank_class < system.rank_classes.size(); ++rank_class) {
    simulation.classes.push_back(
        account_for(plan, system, system.rank_classes[rank_class], tasks.of_rank_class(rank_class), steady, step));
  }
  for (Rank rank = 0; rank < plan.ranks(); ++rank) {
    simulation.classes[folding.ranks.class_of[rank]].ranks.push_back(rank);
  }
  if (!options.trace) return simulation;

  const std::vector<Place> places = places_of(tasks);
  simulation.explanation =
      explain({plan, fabric, outlines, wiring, folding, system, tasks, record, places, steady, step});
  simulation.trace = trace_of(system, tasks, record, places, steady);
  for (std::size_t rank_class = 0; rank_class < system.rank_classes.size(); ++rank_class) {
    simulation.trace.classes[rank_class].ranks = simulation.classes[rank_class].ranks;
  }
  return simulation;
}

double simulate_seconds(const Plan& plan, const Cluster& cluster, CancelToken cancel) {
  return to_seconds(run_with_shortcuts(Prepared(plan, cluster, true, cancel).system, cancel));
}

}  // namespace meshwright
