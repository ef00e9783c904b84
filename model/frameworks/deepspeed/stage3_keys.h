#pragma once

#include <array>
#include <string_view>

#include "model/training/job/framework.h"

namespace meshwright::exchange {

/// A key of `zero_optimization`, and the profile's key for it.
struct Stage3Key {
  std::string_view theirs, ours;
  std::int64_t Framework::*member;
};

inline constexpr std::array<Stage3Key, 4> kStage3Keys = {
    {{"stage3_max_reuse_distance", "reuse_distance", &Framework::reuse_distance},
     {"stage3_max_live_parameters", "live_parameters", &Framework::live_parameters},
     {"stage3_prefetch_bucket_size", "prefetch_parameters", &Framework::prefetch_parameters},
     {"stage3_param_persistence_threshold", "persistent_elements", &Framework::persistent_elements}}};

}  // namespace meshwright::exchange
