#pragma once

#include "model/plan/plan.h"

/// Format 1 kept in one tree, `facts`, both the description and what are now fields of the plan. `plan --json` gives
/// those fields under the same keys.
namespace meshwright {

/// The keys of `plan --json` that come from the plan itself: its description, and those fields.
Value plan_keys(const Plan& plan);

/// Moves them out of the description of a plan that was read in format 1. Throws InputError.
void upgrade_version1(Plan& plan, const Source& source);

}  // namespace meshwright
