#include "model/mesh/layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "model/base/rounding.h"
#include "model/base/text.h"

namespace meshwright {
namespace {

/// Appends what `local` picks out of `intervals` laid end to end.
void append_slice(const std::vector<Interval>& intervals, Interval local, std::vector<Interval>& out) {
  std::int64_t passed = 0;
  for (const Interval& interval : intervals) {
    const std::int64_t first = std::max(local.start, passed);
    const std::int64_t size = std::min(local.end(), passed + interval.size) - first;
    const std::int64_t start = interval.start + first - passed;
    passed += interval.size;
    if (size <= 0) continue;
    if (!out.empty() && out.back().end() == start) {
      out.back().size += size;
    } else {
      out.push_back({start, size});
    }
  }
}

std::vector<Interval> cut(const std::vector<Interval>& intervals, std::int64_t parts, std::int64_t index,
                          int split_factor, SplitRule rule) {
  std::int64_t size = 0;
  for (const Interval& interval : intervals) size += interval.size;
  std::vector<Interval> kept;
  for (int block = 0; block < split_factor; ++block) {
    append_slice(intervals, split_piece(size, parts * split_factor, block * parts + index, rule), kept);
  }
  if (kept.empty()) kept.push_back({intervals.back().end(), 0});
  return kept;
}

}  // namespace

Mesh make_mesh(Shape shape, Rank first, std::vector<std::string> names) {
  std::vector<Rank> ranks(elements(shape));
  std::iota(ranks.begin(), ranks.end(), first);
  return {std::move(shape), std::move(ranks), std::move(names)};
}

Shape coordinates(const Mesh& mesh, std::size_t position) {
  Shape at(mesh.shape.size());
  auto rest = static_cast<std::int64_t>(position);
  for (std::size_t axis = at.size(); axis-- > 0;) {
    at[axis] = rest % mesh.shape[axis];
    rest /= mesh.shape[axis];
  }
  return at;
}

std::vector<std::vector<Rank>> lines_along(const Mesh& mesh, const std::vector<int>& axes) {
  std::int64_t length = 1;
  for (const int axis : axes) length *= mesh.shape[axis];
  std::vector<std::vector<Rank>> lines(mesh.ranks.size() / length, std::vector<Rank>(length));
  for (std::size_t position = 0; position < mesh.ranks.size(); ++position) {
    const Shape at = coordinates(mesh, position);
    std::int64_t line = 0, seat = 0;
    for (const int axis : axes) seat = seat * mesh.shape[axis] + at[axis];
    for (int axis = 0; axis < std::ssize(at); ++axis) {
      if (std::find(axes.begin(), axes.end(), axis) == axes.end()) line = line * mesh.shape[axis] + at[axis];
    }
    lines[line][seat] = mesh.ranks[position];
  }
  return lines;
}

Interval split_piece(std::int64_t size, std::int64_t parts, std::int64_t index, SplitRule rule) {
  if (rule == SplitRule::kBalanced) {
    return {index * (size / parts) + std::min(index, size % parts), size / parts + (index < size % parts ? 1 : 0)};
  }
  const std::int64_t chunk = divide_up(size, parts);
  const std::int64_t start = std::min(size, index * chunk);
  return {start, std::min(chunk, size - start)};
}

Region region_at(const Shape& shape, const Layout& layout, std::size_t position) {
  std::vector<std::pair<int, std::size_t>> order;
  for (std::size_t axis = 0; axis < layout.placements.size(); ++axis) {
    if (layout.placements[axis].is_shard()) order.emplace_back(layout.placements[axis].shard_order, axis);
  }
  std::sort(order.begin(), order.end());
  const Shape at = coordinates(layout.mesh, position);
  Region region = whole_region(shape);
  for (const auto& [shard_order, axis] : order) {
    const Placement& placement = layout.placements[axis];
    region[placement.dim] =
        cut(region[placement.dim], layout.mesh.shape[axis], at[axis], placement.split_factor, layout.split);
  }
  return region;
}

int term_count(const Layout& layout) {
  std::int64_t count = 1;
  for (std::size_t axis = 0; axis < layout.placements.size(); ++axis) {
    if (layout.placements[axis].is_partial()) count *= layout.mesh.shape[axis];
  }
  return static_cast<int>(count);
}

int term_at(const Layout& layout, std::size_t position) {
  const Shape at = coordinates(layout.mesh, position);
  std::int64_t term = 0;
  for (std::size_t axis = 0; axis < at.size(); ++axis) {
    if (layout.placements[axis].is_partial()) term = term * layout.mesh.shape[axis] + at[axis];
  }
  return static_cast<int>(term);
}

Reduction reduction_of(const Layout& layout) {
  for (const Placement& placement : layout.placements) {
    if (placement.is_partial()) return placement.reduction;
  }
  return Reduction::kSum;
}

std::string name_of(const Placement& placement) {
  if (placement.is_replicate()) return "R";
  if (placement.is_partial()) {
    return placement.reduction == Reduction::kSum ? "P" : fmt::format("P({})", name_of(placement.reduction));
  }
  std::string options;
  if (placement.shard_order != 0) options += fmt::format(", shard_order={}", placement.shard_order);
  if (placement.split_factor != 1) options += fmt::format(", split_factor={}", placement.split_factor);
  return options.empty() ? fmt::format("S{}", placement.dim) : fmt::format("Shard({}{})", placement.dim, options);
}

std::string name_of(const std::vector<Placement>& placements) {
  std::vector<std::string> names;
  for (const Placement& placement : placements) names.push_back(name_of(placement));
  return join(names, ",");
}

std::string name_of(const Mesh& mesh) {
  std::vector<std::string> axes;
  for (std::size_t axis = 0; axis < mesh.shape.size(); ++axis) {
    axes.push_back((mesh.names.empty() ? "" : mesh.names[axis] + "=") + std::to_string(mesh.shape[axis]));
  }
  return join(axes, mesh.names.empty() ? "x" : ",");
}

std::string describe(const Layout& layout) {
  const Mesh& mesh = layout.mesh;
  const bool plain = mesh.shape.size() == 1 && mesh.names.empty();
  return fmt::format("[{}] on {}rank{} {}", name_of(layout.placements), plain ? "" : name_of(mesh) + ", ",
                     mesh.ranks.size() == 1 ? "" : "s", format_ranges(mesh.ranks));
}

}  // namespace meshwright
