#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "sim/timeline/timeline.h"

namespace meshwright {

/// Where a rank's mean step goes. Each instant counts once: for compute if any runs, else for the communication that
/// ends first, else for a copy, the data loader or the host, in that order. The parts sum to the step.
struct Breakdown {
  /// The ops of one kind in one process group.
  struct Communication {
    std::int32_t group = kNone;
    CollectiveOp op = CollectiveOp::kSendRecv;
    double transfer_s = 0;  // under no compute
    double waiting_s = 0;   // likewise, for late peers
    double calls = 0;
    double bytes = 0;
  };

  double step_s = 0;
  /// By Category. Communication has the sum of the transfers, without the waiting.
  std::array<double, kCategories> seconds{};
  double waiting_s = 0;
  double idle_s = 0;     // under no slice
  double stalled_s = 0;  // the part of that in gaps too long to be those between queued kernels
  std::vector<Communication> communications;

  double operator[](Category category) const { return seconds[static_cast<int>(category)]; }
};

Breakdown break_down(const RankTimeline& rank);

/// The seconds that at least one of the slices covers.
double covered_seconds(const std::vector<const Slice*>& by_start);

/// Whether it starts inside one of the rank's steps.
bool in_a_step(const RankTimeline& rank, const Slice& slice);

}  // namespace meshwright
