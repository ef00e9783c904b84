#include "model/reshard/paddle.h"

#include <algorithm>
#include <limits>

#include "model/base/text.h"

namespace meshwright {
namespace {

using Route = std::vector<PaddleStep>;
using Kind = PaddleStep::Kind;

int axes_of(const Layout& layout) { return static_cast<int>(layout.placements.size()); }

Layout moved_to(Layout layout, const Mesh& mesh) {
  layout.mesh = mesh;
  return layout;
}

Layout replicated_on(const Mesh& mesh) { return {mesh, std::vector<Placement>(mesh.shape.size())}; }

/// The axes that cut a dim, outermost first, each with its split factor.
std::vector<std::pair<int, int>> cuts_of(const Layout& layout, int dim) {
  std::vector<std::pair<int, int>> cuts;
  for (int axis = 0; axis < axes_of(layout); ++axis) {
    const Placement& placement = layout.placements[axis];
    if (placement.is_shard() && placement.dim == dim) cuts.emplace_back(axis, placement.split_factor);
  }
  std::stable_sort(cuts.begin(), cuts.end(), [&](const auto& a, const auto& b) {
    return layout.placements[a.first].shard_order < layout.placements[b.first].shard_order;
  });
  return cuts;
}

/// The tensor dims that the two layouts cut differently, rising.
std::vector<int> changed_dims(const Layout& src, const Layout& dst) {
  std::vector<int> dims;
  for (int dim = 0; dim < limits::kTensorDims; ++dim) {
    const auto cuts = cuts_of(src, dim);
    if (cuts != cuts_of(dst, dim) || (!cuts.empty() && src.split != dst.split)) dims.push_back(dim);
  }
  return dims;
}

/// On one mesh: reduce, gather from the last dim down, make partial, then slice from the first dim up.
Route phases(const Layout& src, const Layout& dst) {
  Route route;
  Layout now = src;
  const auto step = [&](int axis, const Placement& placement) {
    now.placements[axis] = placement;
    route.push_back({Kind::kAlongAxis, axis, now});
  };
  const bool same_reduction = term_count(dst) == 1 || reduction_of(src) == reduction_of(dst);
  for (int axis = 0; axis < axes_of(src); ++axis) {
    if (src.placements[axis].is_partial() && (dst.placements[axis].is_replicate() || !same_reduction)) step(axis, {});
  }
  const std::vector<int> dims = changed_dims(src, dst);
  for (auto dim = dims.rbegin(); dim != dims.rend(); ++dim) {
    const auto cuts = cuts_of(src, *dim);
    for (auto cut = cuts.rbegin(); cut != cuts.rend(); ++cut) step(cut->first, {});
  }
  now.split = dst.split;
  for (int axis = 0; axis < axes_of(src); ++axis) {
    if (dst.placements[axis].is_partial() && !now.placements[axis].is_partial()) step(axis, dst.placements[axis]);
  }
  for (const int dim : dims) {
    for (const auto& [axis, split_factor] : cuts_of(dst, dim)) step(axis, dst.placements[axis]);
  }
  return route;
}

std::optional<Route> on_one_mesh(const Layout& src, const Layout& dst) {
  const Placement &from = src.placements.front(), &to = dst.placements.front();
  if (axes_of(src) > 1 || from.kind != to.kind || from.is_replicate()) return phases(src, dst);
  if (from.is_shard() && from.dim != to.dim) return Route{{Kind::kAlongAxis, 0, dst}};
  if (from.reduction == to.reduction && changed_dims(src, dst).empty()) return Route{};
  return std::nullopt;
}

std::optional<Route> between_like_meshes(const Layout& src, const Layout& dst) {
  const bool on_source = axes_of(src) > 1 || (dst.placements[0].is_shard() && !src.placements[0].is_shard());
  const Mesh& workplace = on_source ? src.mesh : dst.mesh;
  std::optional<Route> route = on_one_mesh(moved_to(src, workplace), moved_to(dst, workplace));
  if (!route || (src.mesh.ranks == dst.mesh.ranks && !route->empty())) return route;
  route->insert(on_source ? route->end() : route->begin(),
                {Kind::kPairwise, 0, moved_to(on_source ? dst : src, dst.mesh)});
  return route;
}

/// Whether `part` is one slice of `whole` along an axis that replicates, with the other placements unchanged.
bool is_slice_of(const Layout& part, const Layout& whole) {
  for (int axis = 0; axis < axes_of(whole); ++axis) {
    if (!whole.placements[axis].is_replicate()) continue;
    Layout slice = whole;
    slice.mesh.shape[axis] = 1;
    if (axes_of(part) < axes_of(whole)) {
      slice.mesh.shape.erase(slice.mesh.shape.begin() + axis);
      slice.placements.erase(slice.placements.begin() + axis);
    }
    if (slice.mesh.shape != part.mesh.shape || slice.placements != part.placements) continue;
    std::vector<int> others;
    for (int other = 0; other < axes_of(whole); ++other) {
      if (other != axis) others.push_back(other);
    }
    const auto slices = lines_along(whole.mesh, others);
    if (std::find(slices.begin(), slices.end(), part.mesh.ranks) != slices.end()) return true;
  }
  return false;
}

/// The shards at these positions, as terms of their own if the axis that they lie along is partial.
ShardSet subset(const ShardSet& all, const std::vector<Rank>& positions, const Placement& placement) {
  ShardSet set{{}, all.dtype, placement.is_partial() ? static_cast<int>(positions.size()) : 1, placement.reduction};
  for (const Rank position : positions) {
    set.shards.push_back(all.shards[position]);
    set.shards.back().term = placement.is_partial() ? static_cast<int>(set.shards.size() - 1) : 0;
  }
  return set;
}

/// Paddle works on each line of the mesh by itself, whatever the other lines hold.
std::vector<ShardedMove> independent_moves(const ShardedMove& move, const Layout& before, const PaddleStep& step) {
  if (step.kind == Kind::kGeneral) return {move};
  const bool along = step.kind == Kind::kAlongAxis;
  std::vector<ShardedMove> moves;
  for (const auto& line :
       lines_along(make_mesh(before.mesh.shape), along ? std::vector{step.axis} : std::vector<int>{})) {
    moves.push_back({move.name, subset(move.src, line, along ? before.placements[step.axis] : Placement{}),
                     subset(move.dst, line, along ? step.result.placements[step.axis] : Placement{})});
  }
  return moves;
}

/// The layout under the other split rule, if that gives the same shards.
Layout with_split_if_same(const Layout& layout, SplitRule split, const Shape& shape) {
  Layout other = layout;
  other.split = split;
  for (std::size_t position = 0; split != layout.split && position < layout.mesh.ranks.size(); ++position) {
    if (region_at(shape, layout, position) != region_at(shape, other, position)) return layout;
  }
  return other;
}

}  // namespace

std::optional<std::vector<PaddleStep>> paddle_route(const Layout& src, const Layout& dst) {
  if (src.mesh.shape == dst.mesh.shape && src.mesh.ranks.size() > 1) return between_like_meshes(src, dst);
  const Route one_step = {{Kind::kGeneral, 0, dst}};
  if (axes_of(src) == 1 && dst.mesh.ranks.size() == 1) return one_step;
  if (src.mesh.ranks.size() == 1 && axes_of(dst) == 1) {
    if (dst.placements[0].is_replicate()) return one_step;
    return Route{{Kind::kGeneral, 0, replicated_on(dst.mesh)}, {Kind::kAlongAxis, 0, dst}};
  }
  if (src.mesh.shape == dst.mesh.shape || is_slice_of(dst, src) || is_slice_of(src, dst)) return one_step;
  return std::nullopt;
}

void emit_paddle(Plan& plan, const ReshardJob& job, const std::vector<ShardedMove>& moves, TransferOptions options) {
  options.domain_size = 0;
  options.max_scratch = {std::numeric_limits<std::int64_t>::max() / 2};
  for (std::size_t index = 0; index < moves.size(); ++index) {
    const Tensor& tensor = job.tensors[index];
    const std::optional<Layout>&src = job.src.forms[index].layout, &dst = job.dst.forms[index].layout;
    if (!src || !dst) throw InputError("Paddle has no route between the layouts of a whole model");
    const std::optional<Route> route = paddle_route(with_split_if_same(*src, dst->split, tensor.shape), *dst);
    if (!route) {
      const auto side = [&](const Layout& layout) {
        if (src->split == dst->split) return describe(layout);
        return fmt::format("{} (split: {})", describe(layout),
                           layout.split == SplitRule::kChunk ? "chunk" : "balanced");
      };
      throw InputError("Paddle has no route for {} from {} to {}", printable(tensor.name), side(*src), side(*dst));
    }
    ShardedMove move{tensor.name, {}, moves[index].src};
    const Layout* before = &*src;
    for (const PaddleStep& step : *route) {
      Arrangement between;
      between.add(tensor.name, tensor.shape, move.dst.dtype, step.result);
      move.src = std::move(move.dst);
      move.dst = &step == &route->back() ? moves[index].dst : allocate(plan, between, BufferKind::kScratch).front();
      options.routing = step.kind == Kind::kAlongAxis ? Routing::kPinned : Routing::kDirect;
      emit_transfers(plan, independent_moves(move, *before, step), options);
      before = &step.result;
    }
  }
}

}  // namespace meshwright
