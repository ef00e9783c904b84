#pragma once

#include <cstdint>
#include <vector>

#include "model/pipeline/schedule.h"

/// The tables of the named schedules, for counts that make_schedule has checked. Each takes any number of microbatches.
namespace meshwright {

struct PipelineShape {
  std::int32_t ranks = 1;
  std::int32_t chunks = 1;
  std::int32_t microbatches = 1;
};

/// Stages dealt to the ranks in turn. Microbatches go through a chunk in rounds of at least `round`. Rank r runs the
/// forwards that its first backward needs and `leads[r]` more, and from then on one backward to each forward.
Schedule alternating_schedule(const PipelineShape& shape, std::int32_t round, const std::vector<std::int32_t>& leads,
                              Phase backward);
/// The most microbatches in one of those rounds.
std::int32_t largest_round(std::int32_t microbatches, std::int32_t round);

Schedule gpipe_schedule(const PipelineShape& shape);
/// 1F1B, which with several chunks is Megatron-LM's interleaved schedule.
Schedule one_forward_one_backward_schedule(const PipelineShape& shape);
/// ZB-H1 for a depth of 1 and ZB-H2 for 2.
Schedule handcrafted_zero_bubble_schedule(const PipelineShape& shape, std::int32_t depth);
Schedule dualpipev_schedule(const PipelineShape& shape);
/// ZB-V's forwards and input gradients, without its weight gradients.
Schedule v_skeleton(const PipelineShape& shape);

}  // namespace meshwright
