#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace meshwright::engine {

/// The least of the keys of numbered items. Each node holds the least of its children, so an update takes the same
/// steps whatever the keys are. A heap's steps depend on them, and most of its time goes on branches guessed wrong.
class MinTree {
 public:
  using Key = std::int64_t;
  static constexpr Key kAbsent = INT64_MAX;

  explicit MinTree(std::size_t items = 0) { make_room(items); }

  /// Keeps the keys. Items start absent.
  void make_room(std::size_t items);

  /// Many keys may change between two looks, so the nodes above them are mended at the next.
  void set(std::size_t item, Key key) {
    nodes_[leaves_ + item] = key;
    mark_stale(parent(leaves_ + item));
  }
  /// Quicker than set(), for a look after each change. The item must be absent.
  void insert(std::size_t item, Key key) {
    std::size_t node = leaves_ + item;
    for (nodes_[node] = key; node != 0;) {
      node = parent(node);
      nodes_[node] = std::min(nodes_[node], key);
    }
  }
  void erase(std::size_t item) {
    std::size_t node = leaves_ + item;
    for (nodes_[node] = kAbsent; node != 0;) mend(node = parent(node));
  }

  Key least() {
    if (stale_count_ != 0) mend_stale();
    return nodes_[0];
  }
  /// The first item with the least key. There must be one.
  std::int32_t least_item();

 private:
  static constexpr std::size_t kChildren = 8;

  static std::size_t parent(std::size_t node) { return (node - 1) / kChildren; }

  void mend(std::size_t node) {
    const Key* keys = &nodes_[kChildren * node + 1];
    const auto of_four = [](const Key* four) {
      return std::min(std::min(four[0], four[1]), std::min(four[2], four[3]));
    };
    nodes_[node] = std::min(of_four(keys), of_four(keys + 4));
  }
  void mark_stale(std::size_t node) {
    if (std::exchange(is_fresh_[node], 0) != 0) stale_[stale_count_++] = static_cast<std::uint32_t>(node);
  }
  void mend_stale();

  /// Level by level from the root. All leaves are on the last, which starts at `leaves_`.
  std::vector<Key> nodes_;
  std::size_t leaves_ = 1;
  std::vector<std::uint32_t> stale_, is_fresh_;
  std::size_t stale_count_ = 0;
};

}  // namespace meshwright::engine
