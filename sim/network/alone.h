#pragma once

#include <cstdint>
#include <string_view>

#include "model/collective/collective_job.h"
#include "sim/network/fabric.h"

namespace meshwright {

/// A collective that has the links to itself, in closed form.
struct Alone {
  double latency_s = 0;
  double stream_s = 0;
  std::string_view algorithm;
  LinkId busiest = kNone;
  double busiest_s = 0;  // for how long that link is full

  double seconds() const { return latency_s + stream_s; }
};

Alone run_alone(const Fabric& fabric, const Demand& demand);
/// The op on ranks 0 to `ranks` - 1.
Alone run_alone(const Fabric& fabric, CollectiveOp op, Rank ranks, std::int64_t bytes, Arithmetic arithmetic = {});

}  // namespace meshwright
