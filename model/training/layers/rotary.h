#pragma once

#include <optional>
#include <vector>

#include "model/training/network/network.h"

namespace meshwright::training {

/// The reals of the rotary_table kernel: the amplitude, then a frequency for each pair of channels. Nothing if the
/// config's scaling is not one that we compute.
std::optional<std::vector<double>> rotary_constants(const Network& network, std::int64_t seq);

}  // namespace meshwright::training
