#pragma once

#include "model/plan/plan.h"

namespace meshwright {

/// How many members the buffer stands for: 1 unless it is of a series.
inline std::int64_t members_of(const Plan& plan, const Buffer& buffer) {
  return buffer.series == kNone ? 1 : std::ssize(plan.series[buffer.series].names);
}

/// The same plan without series: each member has buffers, names and bindings of its own. No op is added or moved.
Plan spell_out_series(const Plan& plan);

}  // namespace meshwright
