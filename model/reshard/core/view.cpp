#include "model/reshard/core/view.h"

#include <algorithm>
#include <array>

#include "model/base/limits.h"

namespace meshwright::reshard {
namespace {

/// A box as loops over two memories, innermost first. Loop 0 has unit strides, and no two loops could be merged.
class Loops {
 public:
  /// A null view stands for the box laid out without gaps.
  Loops(std::span<const Interval> box, const View* from, const View* to) {
    loops_[0] = {1, 1, 1};
    std::int64_t dense = 1;
    for (std::size_t dim = box.size(); dim-- > 0;) {
      if (from != nullptr) from_start += (box[dim].start - from->box[dim].start) * from->strides[dim];
      if (to != nullptr) to_start += (box[dim].start - to->box[dim].start) * to->strides[dim];
      add({box[dim].size, from != nullptr ? from->strides[dim] : dense, to != nullptr ? to->strides[dim] : dense});
      dense *= box[dim].size;
    }
  }

  int depth() const { return depth_; }
  std::int64_t run() const { return loops_[0].count; }

  /// How far element `index` of the box lies from its first, in either memory.
  std::pair<std::int64_t, std::int64_t> offsets(std::int64_t index) const {
    std::pair<std::int64_t, std::int64_t> offsets;
    for (int level = 0; index > 0; ++level) {
      offsets.first += index % loops_[level].count * loops_[level].from_stride;
      offsets.second += index % loops_[level].count * loops_[level].to_stride;
      index /= loops_[level].count;
    }
    return offsets;
  }

  /// The largest strided box that starts at element `index` and has at most `most` elements. It has no addresses.
  Move block(std::int64_t index, std::int64_t most) const {
    int level = 0;
    std::int64_t inner = 1;
    while (level + 1 < depth_ && inner * loops_[level].count <= most && index % (inner * loops_[level].count) == 0) {
      inner *= loops_[level++].count;
    }
    const std::int64_t count = std::min(most / inner, loops_[level].count - index / inner % loops_[level].count);
    Move move{.run = level == 0 ? count : run()};
    if (level > 0 && count > 1) move.axes.push_back({count, loops_[level].from_stride, loops_[level].to_stride});
    while (--level > 0) move.axes.push_back(loops_[level]);
    return move;
  }

  std::int64_t from_start = 0;
  std::int64_t to_start = 0;

 private:
  struct Loop {
    std::int64_t count, from_stride, to_stride;
    operator Move::Axis() const { return {count, from_stride, to_stride}; }
  };

  void add(Loop loop) {
    if (loop.count == 1) return;
    Loop& inner = loops_[depth_ - 1];
    if (loop.from_stride == inner.count * inner.from_stride && loop.to_stride == inner.count * inner.to_stride) {
      inner.count *= loop.count;
    } else {
      loops_[depth_++] = loop;
    }
  }

  std::array<Loop, limits::kTensorDims + 2> loops_;
  int depth_ = 1;
};

Address address_in(const Place& place, std::int64_t in_view, std::int64_t in_slice) {
  return place.view != nullptr ? place.view->at + in_view * size_of(place.dtype)
                               : place.packed + in_slice * size_of(place.dtype);
}

}  // namespace

const View* find_rank(Views views, Rank rank) {
  const auto found = std::partition_point(views.begin(), views.end(), [&](const View& v) { return v.rank < rank; });
  return found != views.end() && found->rank == rank ? &*found : nullptr;
}

Slice Slice::part(std::int64_t offset, std::int64_t length) const {
  const std::int64_t start = std::clamp<std::int64_t>(offset, 0, count);
  return {box, first + start, std::clamp(offset + length, start, count) - start};
}

Slice Slice::share(std::int64_t index, std::int64_t parts) const {
  if (parts == 1) return *this;
  return part(index * (count / parts) + std::min(index, count % parts),
              count / parts + (index < count % parts ? 1 : 0));
}

std::optional<Address> gapless_address(const View& view, const Slice& slice) {
  const Loops loops(slice.box, &view, nullptr);
  if (loops.depth() > 1 && slice.first % loops.run() + slice.count > loops.run()) return std::nullopt;
  return view.at + (loops.from_start + loops.offsets(slice.first).first) * size_of(view.dtype);
}

void append_moves(std::vector<Move>& moves, const Slice& slice, const Place& from, const Place& to) {
  const Loops loops(slice.box, from.view, to.view);
  for (std::int64_t done = 0; done < slice.count; done += moves.back().elements()) {
    Move& move = moves.emplace_back(loops.block(slice.first + done, slice.count - done));
    const auto [from_offset, to_offset] = loops.offsets(slice.first + done);
    move.from = address_in(from, loops.from_start + from_offset, done);
    move.to = address_in(to, loops.to_start + to_offset, done);
  }
}

}  // namespace meshwright::reshard
