#pragma once

#include "model/plan/plan.h"

/// The verifier expands every call, at about 600 bytes an op. Both of these check the plan's structure first.
namespace meshwright {

/// Whether verifying takes only seconds. If not, it is left to whoever executes the plan.
bool is_quick_to_verify(const Plan& plan);
/// Throws InputError if verifying would take many gigabytes.
void require_verifiable(const Plan& plan);

}  // namespace meshwright
