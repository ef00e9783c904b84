#pragma once

#include <string_view>
#include <vector>

#include "model/frameworks/import.h"

/// Makes a job, and what was measured of it, from a training log as it comes off a cluster.
namespace meshwright {

struct TrainingLog {
  std::string framework;  // megatron or torchtitan
  Imported imported;      // its job has `measured`
  /// A step's time at each of the log's reports, less those of warm-up.
  std::vector<double> step_times_s;
};

bool looks_like_training_log(std::string_view text);
/// `given` holds the user's keys, of which `gpus`, `model` and `cluster` go before what the log says. Throws InputError
/// if the log lacks the job's settings or a steady step.
TrainingLog read_training_log(std::string_view text, const Source& source, const Value& given = {});

}  // namespace meshwright
