#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "model/nn/network.h"

/// The degrees of parallelism that a network allows, read off its modules.
namespace meshwright::nn {

/// Why it cannot take them, or empty.
std::string refusal(const Network& network, std::int32_t tp, std::int32_t cp = 1);
/// No larger degree of tensor parallelism is allowed.
std::int64_t most_tensor_ranks(const Network& network);
/// The last tensor-parallel rank has a smaller share of something, the vocabulary being padded as given.
bool shards_unevenly(const Network& network, std::int32_t tp, std::int64_t vocabulary_multiple);
/// The counts of neighbouring tensor-parallel ranks that have a key-value head between them.
std::set<std::int32_t> head_sharers(const Network& network, std::int32_t tp);

/// Frameworks pad a vocabulary so that each rank's share is a multiple of `multiple`. Where tp divides it, padding
/// changes a step by less than a thousandth, and is left out so that the plan can run.
std::int64_t padded_size(const TensorSharding::Section& section, std::int32_t tp, std::int64_t multiple);

}  // namespace meshwright::nn
