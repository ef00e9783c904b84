#pragma once

#include <optional>
#include <vector>

namespace meshwright {

/// What each host got through in a shift_probe on the first `hosts`.
struct ShiftRate {
  int hosts = 2;
  double bytes_per_second = 0;
};

struct Leaves {
  int hosts = 0;      // below each
  double uplink = 0;  // bytes a second
};

/// The leaf switches that best explain why wider shifts are slower than the first, which is of two hosts. Nothing if
/// a flat network explains the rates about as well.
std::optional<Leaves> fit_leaves(const std::vector<ShiftRate>& rates);

}  // namespace meshwright
