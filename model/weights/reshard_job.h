#pragma once

#include "model/job/job.h"
#include "model/reshard/reshard_job.h"

/// The jobs that move weights. They lie above the planners, checkpoints and frameworks' layouts that they bring
/// together.
namespace meshwright {

/// Reads and checks a reshard job. The other two are for arrange_model.
ReshardJob read_reshard_job(const Field& job, const PlanContext* context = nullptr, bool in_series = false);

/// Plans a `kind: reshard` job. docs/reshard.md gives its keys and the strategies.
Plan plan_reshard(const Field& job, const PlanContext& context);

}  // namespace meshwright
