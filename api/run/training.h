#pragma once

#include <string>

#include "exec/runtime/session.h"

/// What `run` knows of training, which is how to read its results.
namespace meshwright::api {

/// ", loss 2.31, 1,200 tokens a second". Throws RunError if the loss is not finite.
std::string training_status(const Plan& plan, const StepResult& step);

struct TrainingVerdict {
  bool passed = false;
  std::string finding;
};

/// Trains the first few steps of the same job without any parallelism, and compares the losses and gradients.
TrainingVerdict check_against_one_rank(Session& session, const Plan& plan, const Measurement& measurement);

}  // namespace meshwright::api
