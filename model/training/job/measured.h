#pragma once

#include <cstdint>
#include <optional>

#include "model/base/field.h"

namespace meshwright {

/// A job's `measured` key: what its user saw. It changes no plan.
struct MeasuredStep {
  std::optional<double> time_s;
  /// The most that the allocator of any rank reserved.
  std::optional<std::int64_t> peak_bytes;
};

MeasuredStep read_measured_step(const Field& field);
/// As a user would write it.
Value measured_keys(const MeasuredStep& measured);

}  // namespace meshwright
