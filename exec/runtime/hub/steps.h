#pragma once

#include <map>

#include "exec/runtime/interpreter/rank_memory.h"
#include "exec/runtime/session.h"

namespace meshwright {

/// Puts together what the ranks say after each step.
class StepCollector {
 public:
  explicit StepCollector(const Plan& plan);

  /// The step, once this was the last rank to report it.
  std::optional<StepResult> add(Rank rank, const Value& news);

 private:
  struct Part {
    BoundRegion bound;
    bool counts = false;  // false for a replica
  };

  std::vector<std::vector<Part>> parts_;  // by rank
  std::map<std::int64_t, std::map<Rank, Value>> reports_;
};

}  // namespace meshwright
