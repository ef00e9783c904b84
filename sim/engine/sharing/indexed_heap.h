#pragma once

#include <cstdint>
#include <vector>

namespace meshwright::engine {

/// A min-heap of small numbers whose keys can change.
template <typename Key>
class IndexedHeap {
 public:
  bool empty() const { return entries_.empty(); }
  std::int32_t top() const { return entries_.front().item; }
  Key top_key() const { return entries_.front().key; }

  void set(std::int32_t item, Key key) {
    if (item >= std::ssize(places_)) places_.resize(item + 1, kAbsent);
    if (places_[item] == kAbsent) {
      places_[item] = static_cast<std::int32_t>(entries_.size());
      entries_.emplace_back();
    }
    settle(places_[item], {key, item});
  }

  void erase(std::int32_t item) {
    if (item >= std::ssize(places_) || places_[item] == kAbsent) return;
    const std::int32_t place = places_[item];
    places_[item] = kAbsent;
    const Entry last = entries_.back();
    entries_.pop_back();
    if (last.item != item) settle(place, last);
  }

 private:
  struct Entry {
    Key key{};
    std::int32_t item = 0;
  };
  static constexpr std::int32_t kAbsent = -1;

  void put(std::int32_t place, const Entry& entry) {
    entries_[place] = entry;
    places_[entry.item] = place;
  }

  void settle(std::int32_t place, const Entry entry) {
    for (; place > 0 && entry.key < entries_[(place - 1) / 2].key; place = (place - 1) / 2) {
      put(place, entries_[(place - 1) / 2]);
    }
    const auto size = static_cast<std::int32_t>(entries_.size());
    for (std::int32_t child = 2 * place + 1; child < size; child = 2 * place + 1) {
      if (child + 1 < size) child += entries_[child + 1].key < entries_[child].key ? 1 : 0;
      if (!(entries_[child].key < entry.key)) break;
      put(place, entries_[child]);
      place = child;
    }
    put(place, entry);
  }

  std::vector<Entry> entries_;
  std::vector<std::int32_t> places_;
};

}  // namespace meshwright::engine
