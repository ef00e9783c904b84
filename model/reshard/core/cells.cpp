#include "model/reshard/core/cells.h"

#include <compare>

namespace meshwright::reshard {
namespace {

struct Entry {
  View view;
  std::int32_t term = 0;
};

std::int64_t count_boxes(const ShardSet& side, const Emitter& emitter) {
  std::int64_t total = 0;
  for (const Shard& shard : side.shards) {
    std::int64_t boxes = 1;
    for (const std::vector<Interval>& intervals : shard.region)
      emitter.refuse_beyond_limit(boxes *= std::ssize(intervals));
    emitter.refuse_beyond_limit(total += boxes);
  }
  return total;
}

/// One entry for each box of each shard. Shards of one shape share their strides.
std::vector<Entry> entries_of(const ShardSet& side, Emitter& emitter) {
  std::vector<Entry> entries;
  entries.reserve(count_boxes(side, emitter));
  Shape shape;
  const std::int64_t* strides = nullptr;
  Box box;
  for (const Shard& shard : side.shards) {
    const std::size_t dims = shard.region.size();
    if (Shape local = local_shape(shard.region); strides == nullptr || local != shape) {
      shape = std::move(local);
      Shape dense(dims + 1, 1);
      for (std::size_t dim = dims; dim-- > 0;) dense[dim] = dense[dim + 1] * shape[dim];
      strides = emitter.keep(dense).data() + 1;
    }
    if (elements(shape) == 0) continue;
    box.resize(dims);
    std::vector<std::size_t> choice(dims);
    for (std::int64_t offset = 0, wrapped = 0; wrapped == 0;) {
      for (std::size_t dim = 0; dim < dims; ++dim) box[dim] = shard.region[dim][choice[dim]];
      if (std::all_of(box.begin(), box.end(), [](const Interval& interval) { return interval.size > 0; })) {
        const Address at = shard.at + offset * size_of(side.dtype);
        entries.push_back({{shard.rank, side.dtype, 0, at, emitter.keep(box).data(), strides}, shard.term});
      }
      wrapped = 1;
      for (std::size_t dim = dims; wrapped == 1 && dim-- > 0;) {
        wrapped = ++choice[dim] == shard.region[dim].size() ? 1 : 0;
        offset += (box[dim].size - wrapped * shape[dim]) * strides[dim];
        if (wrapped == 1) choice[dim] = 0;
      }
    }
  }
  return entries;
}

}  // namespace

Cells::Cells(const ShardSet& side, Emitter& emitter) {
  std::vector<Entry> entries = entries_of(side, emitter);
  if (entries.empty()) return;
  const std::size_t dims = side.shards.front().region.size();
  const auto compare = [dims](const Entry& a, const Entry& b) {
    return std::lexicographical_compare_three_way(a.view.box, a.view.box + dims, b.view.box, b.view.box + dims);
  };
  std::stable_sort(entries.begin(), entries.end(), [&](const Entry& a, const Entry& b) {
    const auto order = compare(a, b);
    return std::is_neq(order) ? std::is_lt(order) : a.term < b.term;
  });
  std::vector<View> views;
  for (auto entry = entries.begin(); entry != entries.end();) {
    const Entry& first = *entry;
    std::vector<Views> terms(side.terms);
    for (std::int32_t term = 0; term < side.terms; ++term) {
      views.clear();
      for (; entry != entries.end() && entry->term == term && std::is_eq(compare(first, *entry)); ++entry) {
        entry->view.replica = static_cast<std::int32_t>(views.size());
        views.push_back(entry->view);
      }
      std::sort(views.begin(), views.end(), [](const View& a, const View& b) { return a.rank < b.rank; });
      terms[term] = emitter.keep(views);
    }
    if (std::any_of(terms.begin(), terms.end(), [](Views holders) { return holders.empty(); })) {
      throw InputError("a box of a partial tensor lacks one of its {} terms", side.terms);
    }
    cells_.push_back({{first.view.box, dims}, emitter.keep(terms)});
  }
  index();
}

void Cells::index() {
  const std::size_t count = cells_.size();
  std::vector<bool> opens(count);  // whether a cell differs from the one before it in a dim indexed so far
  opens[0] = true;
  for (std::size_t dim = 0; dim < cells_.front().box.size(); ++dim) {
    Level level{std::vector<std::int64_t>(count), std::vector<std::size_t>(count)};
    for (std::size_t cell = 0; cell < count; ++cell) {
      level.reach[cell] = std::max(cells_[cell].box[dim].end(), opens[cell] ? 0 : level.reach[cell - 1]);
      opens[cell] = opens[cell] || cells_[cell].box[dim] != cells_[cell - 1].box[dim];
    }
    for (std::size_t cell = count; cell-- > 0;) {
      level.next[cell] = cell + 1 == count || opens[cell + 1] ? cell + 1 : level.next[cell + 1];
    }
    levels_.push_back(std::move(level));
  }
}

}  // namespace meshwright::reshard
