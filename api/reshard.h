#pragma once

#include "api/job.h"
#include "model/reshard/reshard_job.h"

/// What can be asked of a reshard beyond its plan and prediction.
namespace meshwright::api {

/// Its tensors, and what each rank holds of them before and after.
ReshardJob reshard_sides(const Planned& planned, const Context& context = {});

struct StrategyCost {
  std::string name;
  std::string refusal;  // why it cannot plan this job
  double time_s = 0;
  std::int64_t received_bytes = 0;
  std::int64_t lower_bound_bytes = 0;
  std::int64_t scratch_bytes = 0;
};

/// Plans and simulates the job under each strategy but auto. `time_s` is that of the plan at hand.
std::vector<StrategyCost> compare_strategies(const Planned& planned, double time_s, const Context& context = {});

}  // namespace meshwright::api
