#pragma once

#include "model/cluster/cost_model.h"
#include "model/training/failures.h"
#include "model/training/step_context.h"

namespace meshwright::training {

/// For a job with `budget.failures`. Saving and loading are each planned and simulated: every rank moves an equal share
/// of the trained weights and their optimiser state between its GPU and its node's disk.
FailureCosts failure_costs(const StepContext& step_context, std::int64_t trained_parameters, const CostModel& cost);

}  // namespace meshwright::training
