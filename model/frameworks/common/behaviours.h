#pragma once

#include "model/training/state/behaviour.h"

/// Each framework's folder defines its own.
namespace meshwright::training {

const Behaviour& megatron_behaviour();
const Behaviour& torchtitan_behaviour();
const Behaviour& deepspeed_behaviour();
const Behaviour& paddle_behaviour();

}  // namespace meshwright::training
