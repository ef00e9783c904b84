#pragma once

#include <optional>
#include <string>

#include "model/base/error.h"
#include "model/plan/plan.h"

namespace meshwright {

struct Verdict {
  /// The first reason why the plan must not run.
  std::optional<std::string> fault;
  /// Each element of each output was shown to get each contribution of the inputs exactly once. That is tried where
  /// no kernel or file touches the data, up to limits::kProvedRuns.
  bool values_proved = false;
};

/// Proves that accesses stay inside their buffers, that sends match receives and members of a group agree, that
/// nothing deadlocks, and that nothing is read before it is written or raced across streams.
Verdict verify(const Plan& plan, CancelToken cancel = {});

inline std::optional<std::string> find_fault(const Plan& plan, CancelToken cancel = {}) {
  return verify(plan, cancel).fault;
}

}  // namespace meshwright
