#include "model/checkpoint/load/pieces.h"

#include <algorithm>
#include <map>
#include <set>

#include "model/base/units.h"
#include "model/checkpoint/boxes.h"

namespace meshwright {
namespace {

/// The distinct boxes of one tensor's destination.
class Wants {
 public:
  Wants(const ShardSet& set, std::size_t dims) : edges_(dims) {
    std::map<Box, std::vector<std::int32_t>> shards;
    for (std::int32_t shard = 0; shard < std::ssize(set.shards); ++shard) {
      for (const auto& placed : stored::boxes_of(set.shards[shard].region)) shards[placed.box].push_back(shard);
    }
    boxes_.assign(shards.begin(), shards.end());
    for (const auto& [box, wanters] : boxes_) {
      for (std::size_t dim = 0; dim < dims; ++dim) edges_[dim].insert({box[dim].start, box[dim].end()});
      if (dims > 0) tallest_ = std::max(tallest_, box[0].size);
    }
  }

  std::vector<Box> cut(const Box& box, std::size_t dim) const {
    if (box.empty()) return {box};
    std::vector<Box> parts;
    for (std::int64_t start = box[dim].start; start < box[dim].end(); start = parts.back()[dim].end()) {
      const auto edge = edges_[dim].upper_bound(start);
      parts.push_back(box);
      parts.back()[dim] = {start,
                           (edge == edges_[dim].end() ? box[dim].end() : std::min(*edge, box[dim].end())) - start};
    }
    return parts;
  }

  std::vector<std::int32_t> shards_touching(const Box& box) const {
    const auto far_above = [&](const auto& entry) {
      return !box.empty() && entry.first[0].start + tallest_ <= box[0].start;
    };
    std::vector<std::int32_t> shards;
    for (auto entry = std::partition_point(boxes_.begin(), boxes_.end(), far_above);
         entry != boxes_.end() && (box.empty() || entry->first[0].start < box[0].end()); ++entry) {
      if (stored::overlap(entry->first, box)) shards.insert(shards.end(), entry->second.begin(), entry->second.end());
    }
    std::sort(shards.begin(), shards.end());
    shards.erase(std::unique(shards.begin(), shards.end()), shards.end());
    return shards;
  }

 private:
  std::vector<std::pair<Box, std::vector<std::int32_t>>> boxes_;  // sorted
  std::vector<std::set<std::int64_t>> edges_;                     // by dim
  std::int64_t tallest_ = 0;
};

Interval extent_of(const Box& box, const Chunk& chunk, std::int64_t width) {
  return {chunk.offset + stored::offset_within(box, chunk.box, chunk.strides) * width,
          stored::span(stored::sizes(box), chunk.strides) * width};
}

}  // namespace

std::vector<Piece> cut_pieces(const LoadJob& job, const std::vector<ShardSet>& dst, std::int64_t most_bytes,
                              CancelToken cancel) {
  std::vector<Piece> pieces;
  std::int64_t transfers = 0;
  const auto require_room = [&](std::int64_t more) {
    if (transfers + more <= limits::kPlanTransfers) return;
    throw TooManyTransfers("the load needs more than {} transfers; use fewer ranks or more max_scratch",
                           format_count(limits::kPlanTransfers));
  };
  for (TensorId tensor = 0; tensor < std::ssize(dst); ++tensor) {
    cancel.check();
    const StoredTensor& source = job.source(tensor);
    const std::int64_t width = size_of(source.dtype);
    require_room(source.bytes() / most_bytes);
    const Wants wants(dst[tensor], source.shape.size());
    for (const Chunk& chunk : source.chunks) {
      for (const Box& part : wants.cut(chunk.box, stored::outermost_dim(chunk.box, chunk.strides))) {
        for (const Box& box : stored::slabs_of(part, chunk.strides, most_bytes / width)) {
          Piece piece{tensor, &chunk, box, extent_of(box, chunk, width), wants.shards_touching(box)};
          transfers += std::ssize(piece.wanters);
          require_room(0);
          if (!piece.wanters.empty()) pieces.push_back(std::move(piece));
        }
      }
    }
  }
  return pieces;
}

}  // namespace meshwright
