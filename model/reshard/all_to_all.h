#pragma once

#include <vector>

#include "model/mesh/layout.h"
#include "model/reshard/transfers.h"

namespace meshwright {

/// If one mesh axis goes from sharding one dim evenly to sharding another, appends that all-to-all without listing its
/// pieces, adds to `bounds` what each rank must receive, and returns true. The move's shards are in the mesh's order.
bool emit_regular_all_to_all(Plan& plan, const ShardedMove& move, const Layout& src, const Layout& dst,
                             const TransferOptions& options, std::vector<std::int64_t>& bounds);

}  // namespace meshwright
