#pragma once

#include "model/base/field.h"
#include "model/nn/options.h"

/// Each reader takes an absent key too, and each to_value gives the key as a user would write it.
namespace meshwright {

Recompute read_recompute(const Field& field);
ActivationOffload read_activation_offload(const Field& field);
ContextComm read_context_comm(const Field& field);
LossKind read_loss(const Field& field);
MoeOptions read_moe(const Field& field, MoeOptions::Dispatcher usual);

Value to_value(const Recompute& recompute);
Value to_value(const ActivationOffload& offload);
Value to_value(const MoeOptions& moe);

/// True, false, or one of YAML 1.1's words for them.
bool is_flag(const Field& field);

}  // namespace meshwright
