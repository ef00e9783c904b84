#pragma once

#include <string>

#include "model/plan/plan.h"
#include "model/plan/trace.h"

namespace meshwright {

/// The trace in the Chrome trace-event JSON that ui.perfetto.dev opens: a process for each class of ranks, a thread
/// for each stream, and an arrow to each op from the op of another rank that it waited for.
std::string perfetto_json(const Plan& plan, const Trace& trace);

}  // namespace meshwright
