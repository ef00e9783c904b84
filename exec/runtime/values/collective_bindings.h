#pragma once

#include "model/plan/plan.h"

namespace meshwright {

/// The plan of a collective job with the same buffers and ops, bound as the reshard that its last op stands for: an
/// all-reduce turns partial terms into replicas, and so on. That lets the one oracle check it.
Plan with_checkable_bindings(const Plan& plan);

}  // namespace meshwright
