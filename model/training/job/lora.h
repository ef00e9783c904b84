#pragma once

#include <string>

#include "model/training/job/train_job.h"

namespace meshwright {

/// Reads {rank, alpha, targets}, or {adapter: a PEFT folder}.
Lora read_lora(const Field& field, const Network& network);

/// Notes the base weights in the adapter's config, and refuses a job that departs from the adapter that it resumes.
/// `field` is the job as given.
void tie_lora_to_data(const Field& field, TrainJob& job);

/// PEFT's name for matrix 'A' or 'B' of the adapter on a weight.
std::string adapter_name(const std::string& weight_name, char matrix);

}  // namespace meshwright
