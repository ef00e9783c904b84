#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "model/reshard/core/emitter.h"

namespace meshwright::reshard {

/// A box of a tensor, and for each partial term the views that have exactly that box.
struct Cell {
  std::span<const Interval> box;
  std::span<const Views> terms;
};

/// The distinct boxes of one side of a move, indexed so that a search costs what it finds.
class Cells {
 public:
  Cells(const ShardSet& side, Emitter& emitter);

  /// In row-major order of their corners.
  const std::vector<Cell>& all() const { return cells_; }

  template <typename Visit>
  void for_each_overlap(std::span<const Interval> box, const Visit& visit) const {
    if (!cells_.empty()) search(box, 0, 0, cells_.size(), visit);
  }

 private:
  /// For one dim, among the cells that agree on all earlier dims.
  struct Level {
    std::vector<std::int64_t> reach;  // the furthest end up to this cell
    std::vector<std::size_t> next;    // the first cell with another interval
  };

  void index();

  template <typename Visit>
  // NOLINTNEXTLINE(misc-no-recursion): as deep as the tensor has dims
  void search(std::span<const Interval> box, std::size_t dim, std::size_t from, std::size_t to,
              const Visit& visit) const {
    if (dim == box.size()) return visit(cells_[from]);
    const Level& level = levels_[dim];
    const std::int64_t* reach = level.reach.data();
    std::size_t cell = std::upper_bound(reach + from, reach + to, box[dim].start) - reach;
    for (; cell < to && cells_[cell].box[dim].start < box[dim].end(); cell = level.next[cell]) {
      if (cells_[cell].box[dim].end() > box[dim].start) search(box, dim + 1, cell, level.next[cell], visit);
    }
  }

  std::vector<Cell> cells_;
  std::vector<Level> levels_;
};

}  // namespace meshwright::reshard
