#pragma once

#include "model/frameworks/import.h"
#include "model/frameworks/shell/launch.h"

namespace meshwright::exchange {

/// Reads what the flags say of a step beyond its network and its layout, into a job that has those: the profile,
/// precision, recomputation, experts, loss and optimiser.
void read_step_flags(Launch& launch, bool experts, Imported& imported);

}  // namespace meshwright::exchange
