#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/predict/planning.h"

namespace meshwright {

/// What a user gives as a job: its keys, or a saved plan.
struct JobInput {
  std::string name;  // the job's `name`, else its file's, else its kind
  Value job;
  std::optional<Plan> saved_plan;
};

/// `path` is a file, "-" for standard input, or an example's name.
JobInput load_job_input(const std::string& path);
JobInput parse_job_input(std::string_view text, const Source& source);
/// Throws InputError if it is a saved plan, which takes only a cluster and a name. `change` is a key, or key=value.
void require_changeable(const JobInput& input, const std::string& change);
/// Applies each key=value, and settles the name.
void apply_overrides(JobInput& input, const std::vector<std::string>& overrides);

/// Plans the job, or verifies the saved plan.
Planned plan_job_input(JobInput input, bool for_execution = false, CancelToken cancel = {});

}  // namespace meshwright
