#pragma once

#include <optional>
#include <string>

#include "model/base/error.h"
#include "model/plan/plan.h"

namespace meshwright {

/// The first reason why the plan must not run, if there is one. It proves that accesses stay inside their buffers,
/// that sends match receives and members of a group agree, that nothing deadlocks, and that nothing is read before it
/// is written or raced across streams. Where no kernel or file touches the data, it also proves that each element of
/// each output gets each contribution of the inputs exactly once.
std::optional<std::string> find_fault(const Plan& plan, CancelToken cancel = {});

}  // namespace meshwright
