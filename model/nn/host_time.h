#pragma once

#include <span>

#include "model/nn/context.h"

namespace meshwright::nn {

/// The host's time to issue one pass of a layer: what it spends on each of its ops, less those that a CUDA graph
/// replays.
double issue_seconds(std::span<const Op> ops, const Context& context, bool in_block);

}  // namespace meshwright::nn
