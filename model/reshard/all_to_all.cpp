#include "model/reshard/all_to_all.h"

#include <algorithm>

#include "model/reshard/core/needs.h"

namespace meshwright {
namespace {

using namespace reshard;

/// Whether the members' shards are equal parts along `dim`, in order, of what the first of `others` has of it.
bool is_even_split(const ShardSet& side, const ShardSet& others, const std::vector<Rank>& line, int dim) {
  const std::vector<Interval>& all = others.shards[line.front()].region[dim];
  const std::int64_t each = all.front().size / std::ssize(line);
  if (all.size() != 1 || each == 0 || all.front().size % std::ssize(line) != 0) return false;
  for (std::int64_t member = 0; member < std::ssize(line); ++member) {
    if (side.shards[line[member]].region[dim] != std::vector{Interval{all.front().start + member * each, each}} ||
        others.shards[line[member]].region[dim] != all)
      return false;
  }
  return true;
}

/// One end of a line's all-to-all: a shard that is a piece for each member, side by side along a dim.
struct End {
  End(const ShardSet& side, Rank position, int dim, std::int64_t members, DType wire)
      : dtype(side.dtype), strides(side.shards[position].region.size()) {
    Shape shape = local_shape(side.shards[position].region);
    std::int64_t stride = 1;
    for (std::size_t inner = shape.size(); inner-- > 0; stride *= shape[inner]) strides[inner] = stride;
    shape[dim] /= members;
    for (const std::int64_t size : shape) piece.push_back({0, size});
    member_stride = shape[dim] * strides[dim];
    in_place = dtype == wire && member_stride == elements(shape);
  }

  /// Copies a range of every piece between the shard and a stage.
  Copy copy(Address shard, Address stage, DType wire, Interval range, std::int64_t members, bool packs) const {
    const View view{.dtype = dtype, .at = shard, .box = piece.data(), .strides = strides.data()};
    const Place own(&view), packed(stage, wire);
    Copy copy{{}, packs ? dtype : wire, packs ? wire : dtype};
    append_moves(copy.moves, {piece, range.start, range.size}, packs ? own : packed, packs ? packed : own);
    for (Move& move : copy.moves) {
      move.axes.insert(move.axes.begin(),
                       {members, packs ? member_stride : range.size, packs ? range.size : member_stride});
    }
    return copy;
  }

  DType dtype;
  Shape strides;
  Box piece;
  std::int64_t member_stride = 0;
  bool in_place = false;
};

void emit_line(Emitter& emitter, const ShardedMove& move, const std::vector<Rank>& line, std::pair<int, int> dims,
               std::vector<std::int64_t>& bounds) {
  const DType wire = wire_type(move.src.dtype, move.dst.dtype);
  const std::int64_t members = std::ssize(line), size = size_of(wire);
  End in(move.src, line.front(), dims.second, members, wire), out(move.dst, line.front(), dims.first, members, wire);
  const std::int64_t length = elements(local_shape(move.src.shards[line.front()].region)) / members;
  if (length == 0) return;
  std::vector<Rank> ranks;
  std::int64_t room = INT64_MAX;
  for (const Rank position : line)
    room = std::min(room, emitter.room(ranks.emplace_back(move.src.shards[position].rank)));
  const auto stages = [&] { return std::int64_t{in.in_place ? 0 : 1} + (out.in_place ? 0 : 1); };
  std::int64_t chunk = length;
  if (stages() * members * length * size > room) {
    in.in_place = out.in_place = false;
    chunk = divide_up(length, divide_up(length, room / (2 * members * size)));
  }
  emitter.count_transfers(members * divide_up(length, chunk));
  const GroupId group = emitter.group_of(ranks);
  for (const Rank position : line) {
    const Shard &src = move.src.shards[position], &dst = move.dst.shards[position];
    bounds[src.rank] += (members - 1) * length * size;
    BufferId scratch = kNone;
    for (std::int64_t start = 0; start < length; start += chunk) {
      const Interval range{start, std::min(chunk, length - start)};
      const std::int64_t bytes = members * range.size * size;
      const Address stage = stages() > 0 ? emitter.scratch(src.rank, scratch, stages() * bytes) : Address{};
      const Address from = in.in_place ? src.at : stage, to = out.in_place ? dst.at : stage + (stages() - 1) * bytes;
      if (!in.in_place) emitter.append(src.rank, in.copy(src.at, from, wire, range, members, true));
      emitter.append(src.rank, Collective{CollectiveKind::kAllToAll, group, from, to, members * range.size, wire});
      if (!out.in_place) emitter.append(src.rank, out.copy(dst.at, to, wire, range, members, false));
    }
  }
}

}  // namespace

bool emit_regular_all_to_all(Plan& plan, const ShardedMove& move, const Layout& src, const Layout& dst,
                             const TransferOptions& options, std::vector<std::int64_t>& bounds) {
  if (src.mesh.shape != dst.mesh.shape || src.mesh.ranks != dst.mesh.ranks || move.src.terms > 1) return false;
  const auto [from, to] = std::mismatch(src.placements.begin(), src.placements.end(), dst.placements.begin());
  if (from == src.placements.end() || !from->is_shard() || !to->is_shard() || from->dim == to->dim ||
      !std::equal(from + 1, src.placements.end(), to + 1))
    return false;
  const auto axis = static_cast<int>(from - src.placements.begin());
  const std::int64_t members = src.mesh.shape[axis];
  if (members < 2 || move.src.shards.front().region.size() >= limits::kTensorDims) return false;
  Emitter emitter(plan, options);
  const std::vector<std::vector<Rank>> lines = lines_along(make_mesh(src.mesh.shape), {axis});
  for (const std::vector<Rank>& line : lines) {
    if (!is_even_split(move.src, move.dst, line, from->dim) || !is_even_split(move.dst, move.src, line, to->dim))
      return false;
    for (const Rank position : line) {
      Region rest = move.src.shards[position].region;
      const Region& wanted = move.dst.shards[position].region;
      for (const int dim : {from->dim, to->dim}) rest[dim] = wanted[dim];
      const std::int64_t least_room = 2 * members * size_of(wire_type(move.src.dtype, move.dst.dtype));
      if (rest != wanted || emitter.room(move.src.shards[position].rank) < least_room) return false;
    }
  }
  for (const std::vector<Rank>& line : lines) emit_line(emitter, move, line, {from->dim, to->dim}, bounds);
  return true;
}

}  // namespace meshwright
