#pragma once

#include <string>

#include "model/training/job/train_job.h"

namespace meshwright {

/// Reads {rank, alpha, targets}, or {adapter: a PEFT folder}.
Lora read_lora(const Field& field, const Network& network);

/// PEFT's name for matrix 'A' or 'B' of the adapter on a weight.
std::string adapter_name(const std::string& weight_name, char matrix);

}  // namespace meshwright
