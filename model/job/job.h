#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/base/error.h"
#include "model/base/field.h"
#include "model/cluster/cluster.h"
#include "model/cluster/cost_model.h"
#include "model/plan/plan.h"

namespace meshwright {

/// Sets a dotted key from "parallel.tp=8". The value is YAML. A key under a preset's name keeps the preset.
void apply_override(Value& job, std::string_view assignment);
/// In turn. A preset or a map that comes later keeps the keys that were set under it, unless it has them itself.
void apply_overrides(Value& job, const std::vector<std::string>& assignments);
void set_dotted_key(Value& job, std::string_view dotted, Value value);
/// Whether a command-line word has the form key=value.
bool is_override(std::string_view word);

/// The job as it reads from any folder, for keeping in a plan or a stored run.
Value with_absolute_paths(const Value& job);

/// What a planner may know beside the job.
struct PlanContext {
  const Cluster& cluster;
  const CostModel& cost;
  /// The plan is for `run`, whose defaults differ. It must still simulate.
  bool for_execution = false;
  CancelToken cancel;
};

/// Reads, checks and plans one kind of job. It fills everything but Plan::kind and Plan::job.
using Planner = Plan (*)(const Field& job, const PlanContext& context);

/// `own` and the keys that every job may have, for Field::allow_only.
std::vector<std::string> with_common_keys(std::vector<std::string> own);

}  // namespace meshwright
