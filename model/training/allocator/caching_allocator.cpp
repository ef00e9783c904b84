#include "model/training/allocator/caching_allocator.h"

#include <algorithm>

// The sizes are those of c10/core/AllocatorConfig.h.
namespace meshwright {
namespace {

constexpr std::int64_t kMiB = 1 << 20;
constexpr std::int64_t kBlockUnit = 512;
constexpr std::int64_t kMostSmall = kMiB;
constexpr std::int64_t kSmallSegment = 2 * kMiB;
/// Large requests below kOwnSegment share segments of this size. It is also an expandable segment's page.
constexpr std::int64_t kSharedSegment = 20 * kMiB;
constexpr std::int64_t kOwnSegment = 10 * kMiB;

constexpr std::int64_t rounded(std::int64_t bytes, std::int64_t unit) { return (bytes + unit - 1) / unit * unit; }
constexpr bool is_small(std::int32_t pool) { return pool % 2 == 0; }
constexpr std::int64_t page_of(std::int32_t pool) { return is_small(pool) ? kSmallSegment : kSharedSegment; }

}  // namespace

CachingAllocator::BlockId CachingAllocator::allocate(std::int64_t bytes, std::int32_t stream) {
  bytes = rounded(std::max<std::int64_t>(bytes, 1), kBlockUnit);
  const std::int32_t pool = 2 * stream + (bytes > kMostSmall ? 1 : 0);
  if (pool >= std::ssize(free_)) free_.resize(pool + 1);
  std::vector<Key>& listed = free_[pool];
  const auto too_small = std::ranges::partition_point(listed, [bytes](const Key& key) { return key.bytes >= bytes; });
  BlockId id = -1;
  if (too_small != listed.begin()) {
    id = (too_small - 1)->id;
    listed.erase(too_small - 1);
  } else {
    if (reserved_ + growth_for(bytes, pool) > capacity_) release_cache();
    id = grow(bytes, pool);
  }
  blocks_[id].is_free = false;
  const std::int64_t left = blocks_[id].bytes - bytes;
  if (is_small(pool) || expandable_ ? left >= kBlockUnit : left > kMostSmall) {
    const BlockId rest = split(id, bytes);
    blocks_[rest].is_free = true;
    list_free(rest);
  }
  return id;
}

void CachingAllocator::free(BlockId block) {
  if (const BlockId after = blocks_[block].after; after >= 0 && blocks_[after].is_free) {
    unlist(after);
    absorb_next(block);
  }
  if (const BlockId before = blocks_[block].before; before >= 0 && blocks_[before].is_free) {
    unlist(before);
    absorb_next(before);
    block = before;
  }
  blocks_[block].is_free = true;
  list_free(block);
}

void CachingAllocator::list_free(BlockId id) {
  std::vector<Key>& listed = free_[blocks_[id].pool];
  listed.insert(std::ranges::lower_bound(listed, key_of(id), std::greater()), key_of(id));
}

void CachingAllocator::unlist(BlockId id) {
  std::vector<Key>& listed = free_[blocks_[id].pool];
  listed.erase(std::ranges::lower_bound(listed, key_of(id), std::greater()));
}

CachingAllocator::BlockId CachingAllocator::add_block(const Block& block) {
  if (unused_.empty()) {
    blocks_.push_back(block);
    return static_cast<BlockId>(blocks_.size()) - 1;
  }
  const BlockId id = unused_.back();
  unused_.pop_back();
  blocks_[id] = block;
  return id;
}

/// Leaves the block its first `bytes`, and returns the rest.
CachingAllocator::BlockId CachingAllocator::split(BlockId id, std::int64_t bytes) {
  const Block whole = blocks_[id];
  const BlockId rest =
      add_block({whole.address + bytes, whole.bytes - bytes, whole.pool, id, whole.after, whole.is_free});
  blocks_[id].bytes = bytes;
  blocks_[id].after = rest;
  if (whole.after >= 0) blocks_[whole.after].before = rest;
  if (const auto tail = tails_.find(whole.pool); tail != tails_.end() && tail->second == id) tail->second = rest;
  return rest;
}

void CachingAllocator::absorb_next(BlockId id) {
  const BlockId next = blocks_[id].after;
  blocks_[id].bytes += blocks_[next].bytes;
  blocks_[id].after = blocks_[next].after;
  if (blocks_[id].after >= 0) blocks_[blocks_[id].after].before = id;
  if (const auto tail = tails_.find(blocks_[id].pool); tail != tails_.end() && tail->second == next) tail->second = id;
  unused_.push_back(next);
}

std::int64_t CachingAllocator::growth_for(std::int64_t bytes, std::int32_t pool) const {
  if (!expandable_) return is_small(pool) || bytes < kOwnSegment ? page_of(pool) : rounded(bytes, kSmallSegment);
  const auto tail = tails_.find(pool);
  const bool spare = tail != tails_.end() && blocks_[tail->second].is_free;
  return rounded(bytes - (spare ? blocks_[tail->second].bytes : 0), page_of(pool));
}

/// Returns a block of at least `bytes` that is not among the free ones.
CachingAllocator::BlockId CachingAllocator::grow(std::int64_t bytes, std::int32_t pool) {
  const std::int64_t more = growth_for(bytes, pool);
  reserved_ += more;
  most_reserved_ = std::max(most_reserved_, reserved_);
  const auto tail = tails_.find(pool);
  if (tail == tails_.end()) {
    const BlockId id = add_block({expandable_ ? 0 : next_address_, more, pool});
    next_address_ += more;
    if (expandable_) tails_[pool] = id;
    return id;
  }
  const BlockId last = tail->second;
  if (blocks_[last].is_free) {
    unlist(last);
    blocks_[last].bytes += more;
    return last;
  }
  const BlockId id = add_block({blocks_[last].address + blocks_[last].bytes, more, pool, last});
  blocks_[last].after = tail->second = id;
  return id;
}

/// Fixed segments go back only whole. An expandable one gives back every page that is free.
void CachingAllocator::release_cache() {
  std::vector<Key> cached;
  for (const std::vector<Key>& listed : free_) cached.insert(cached.end(), listed.rbegin(), listed.rend());
  for (const Key& key : cached) {
    BlockId id = key.id;
    const Block block = blocks_[id];
    const std::int64_t page = page_of(block.pool);
    const std::int64_t first = expandable_ ? rounded(block.address, page) : block.address;
    const std::int64_t end = (block.address + block.bytes) / (expandable_ ? page : 1) * (expandable_ ? page : 1);
    if (expandable_ ? first >= end : block.before >= 0 || block.after >= 0) continue;
    unlist(id);
    if (first > block.address) {
      const BlockId front = id;
      id = split(front, first - block.address);
      list_free(front);
    }
    if (end < block.address + block.bytes) list_free(split(id, end - first));
    give_back(id);
  }
}

void CachingAllocator::give_back(BlockId id) {
  const Block block = blocks_[id];
  reserved_ -= block.bytes;
  if (block.before >= 0) blocks_[block.before].after = -1;
  if (block.after >= 0) blocks_[block.after].before = -1;
  if (const auto tail = tails_.find(block.pool); tail != tails_.end() && tail->second == id) {
    tail->second = block.before;
    if (block.before < 0) tails_.erase(tail);
  }
  unused_.push_back(id);
}

}  // namespace meshwright
