#pragma once

#include "exec/launch/hub.h"
#include "exec/runtime/session.h"

namespace meshwright {

/// Gathers one step's times from the ranks, on one clock that starts with the first of them. Where a transfer or a
/// collective waited for a peer that came later, that peer's op is its cause. Hosts and devices are left unnamed.
void gather_trace(Hub& hub, const Plan& plan, std::int64_t step, Measurement& result);

}  // namespace meshwright
