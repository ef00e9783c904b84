#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/plan/plan.h"
#include "model/plan/trace.h"

namespace meshwright {

struct RunOptions {
  std::string backend = "auto";
  int iterations = 5;
  double timeout_s = 60;
  bool check = false;
  std::string input_folder;
  std::string dump_folder;
  /// Given, kernels wait out this time and compute nothing.
  std::function<double(const Work&, Space)> kernel_seconds;
  std::function<void(const std::string&)> progress;
};

struct Measurement {
  std::string backend;
  /// One an iteration: the slowest rank's.
  std::vector<double> step_seconds;
  /// One a rank, as counted in the back end over one step.
  std::vector<std::int64_t> received_bytes;
  Trace trace;
  /// Empty if the check passed; absent if none was asked for.
  std::optional<std::string> check_failure;
};

}  // namespace meshwright
