#pragma once

#include <array>
#include <string>

#include "sim/timeline/timeline.h"

namespace meshwright::store {

/// The blobs of a row of `timelines`, in its order: the legend, and a column for each member of a Slice.
using PackedRank = std::array<std::string, 10>;

PackedRank pack_rank(const RankTimeline& rank);
/// Throws InputError, which names `origin`, if the blobs do not make a sound timeline.
RankTimeline unpack_rank(const PackedRank& packed, Rank rank, Rank world, const std::string& origin);

}  // namespace meshwright::store
