#include "api/reshard.h"

#include "model/plan/traffic.h"
#include "model/reshard/description.h"
#include "model/weights/reshard_job.h"

namespace meshwright::api {
namespace {

StrategyCost cost_of(const Plan& plan, double time_s) {
  const auto& described = plan.description.get<ReshardDescription>();
  return {.name = described.strategy,
          .time_s = time_s,
          .received_bytes = most_received_bytes(plan),
          .lower_bound_bytes = described.lower_bound_bytes,
          .scratch_bytes = described.scratch_bytes};
}

}  // namespace

ReshardJob reshard_sides(const Planned& planned, const Context& context) {
  const SimulatedCost cost(planned.cluster, context.cancel);
  const PlanContext planning{planned.cluster, cost, false, context.cancel};
  return read_reshard_job(Field(planned.plan.job), &planning);
}

std::vector<StrategyCost> compare_strategies(const Planned& planned, double time_s, const Context& context) {
  std::vector<StrategyCost> costs;
  for (const Strategy strategy : {Strategy::kDirect, Strategy::kCollectives, Strategy::kPaddle}) {
    const std::string name(name_of(strategy));
    if (planned.plan.description.get<ReshardDescription>().strategy == name) {
      costs.push_back(cost_of(planned.plan, time_s));
      continue;
    }
    Value job = planned.plan.job;
    job.set("strategy", name);
    try {
      const Planned other = plan_on_cluster(job, false, context.cancel);
      costs.push_back(cost_of(other.plan, simulate_seconds(other.plan, other.cluster, context.cancel)));
    } catch (const FieldError& error) {
      costs.push_back({name, error.cause});
    } catch (const InputError& error) {
      costs.push_back({name, error.what()});
    }
  }
  return costs;
}

}  // namespace meshwright::api
