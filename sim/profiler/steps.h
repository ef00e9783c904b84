#pragma once

#include <string>
#include <vector>

#include "sim/timeline/timeline.h"

namespace meshwright::profiler {

/// Work on the device, and when the host asked for it.
struct Issued {
  Slice slice;
  Nanoseconds issued = 0;
  bool launch_known = false;
};

/// The steps as the device saw them, from the host's: kernels can outlast the step that launched them. Steps that the
/// trace holds only a part of are left out. `work` is in the order of issue.
std::vector<StepSpan> device_steps(const std::vector<StepSpan>& host_steps, const std::vector<Issued>& work,
                                   std::vector<std::string>& notes);

/// Keeps the steps that all ranks have, less a first one that is much slower than the rest.
void keep_steady_steps(Timeline& timeline, std::vector<std::string>& notes);

}  // namespace meshwright::profiler
