#include "model/reshard/axis_step.h"

namespace meshwright {

std::optional<CollectiveKind> axis_collective(const Placement& from, const Placement& to) {
  if (from == to || from.is_replicate()) return std::nullopt;
  if (from.is_partial()) return to.is_shard() ? CollectiveKind::kReduceScatter : CollectiveKind::kAllReduce;
  return to.is_shard() ? CollectiveKind::kAllToAll : CollectiveKind::kAllGather;
}

}  // namespace meshwright
