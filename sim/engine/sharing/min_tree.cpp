#include "sim/engine/sharing/min_tree.h"

namespace meshwright::engine {

void MinTree::make_room(std::size_t items) {
  if (nodes_.size() >= leaves_ + items) return;
  const std::vector<Key> keys(nodes_.begin() + static_cast<std::ptrdiff_t>(std::min(leaves_, nodes_.size())),
                              nodes_.end());
  const std::size_t room = (std::max({items, 2 * keys.size(), kChildren}) + kChildren - 1) / kChildren * kChildren;
  leaves_ = 1;
  for (std::size_t width = kChildren; width < room; width *= kChildren) leaves_ += width;
  nodes_.assign(leaves_ + room, kAbsent);
  is_fresh_.assign(leaves_, 1);
  stale_.resize(leaves_);
  stale_count_ = 0;
  for (std::size_t item = 0; item < keys.size(); ++item) set(item, keys[item]);
}

// Parents join the list behind their children, since it starts with one level's nodes alone.
void MinTree::mend_stale() {
  for (std::size_t next = 0; next < stale_count_; ++next) {
    const std::size_t node = stale_[next];
    mend(node);
    is_fresh_[node] = 1;
    if (node != 0) mark_stale(parent(node));
  }
  stale_count_ = 0;
}

std::int32_t MinTree::least_item() {
  const Key key = least();
  std::size_t node = 0;
  while (node < leaves_) {
    const std::size_t first = kChildren * node + 1;
    for (std::size_t child = first + kChildren; child-- > first;) node = nodes_[child] == key ? child : node;
  }
  return static_cast<std::int32_t>(node - leaves_);
}

}  // namespace meshwright::engine
