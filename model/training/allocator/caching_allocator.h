#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <vector>

namespace meshwright {

/// PyTorch's CUDA caching allocator with its default settings, as a count of bytes. Each stream has a pool for small
/// blocks and one for large, and a freed block serves only its own pool. A request takes the smallest free block that
/// holds it, and else new memory from the device.
class CachingAllocator {
 public:
  using BlockId = std::int32_t;

  /// Past `capacity` it first gives back what it can. If that is not enough it goes on, where PyTorch would fail.
  CachingAllocator(bool expandable_segments, std::int64_t capacity)
      : expandable_(expandable_segments), capacity_(capacity) {}

  BlockId allocate(std::int64_t bytes, std::int32_t stream);
  void free(BlockId block);

  std::int64_t reserved() const { return reserved_; }
  std::int64_t most_reserved() const { return most_reserved_; }

 private:
  /// Neighbours are of one segment.
  struct Block {
    std::int64_t address = 0, bytes = 0;
    std::int32_t pool = 0;
    BlockId before = -1, after = -1;
    bool is_free = false;
  };
  struct Key {
    std::int64_t bytes = 0, address = 0;
    BlockId id = -1;

    auto operator<=>(const Key&) const = default;
  };

  Key key_of(BlockId id) const { return {blocks_[id].bytes, blocks_[id].address, id}; }
  void list_free(BlockId id);
  void unlist(BlockId id);
  BlockId add_block(const Block& block);
  BlockId split(BlockId id, std::int64_t bytes);
  void absorb_next(BlockId id);
  std::int64_t growth_for(std::int64_t bytes, std::int32_t pool) const;
  BlockId grow(std::int64_t bytes, std::int32_t pool);
  void release_cache();
  void give_back(BlockId id);

  bool expandable_;
  std::int64_t capacity_;
  std::vector<Block> blocks_;
  std::vector<BlockId> unused_;
  /// By pool, largest first: the small blocks, which come and go most, then move few others.
  std::vector<std::vector<Key>> free_;
  std::map<std::int32_t, BlockId> tails_;  // by pool: where its expandable segment ends
  std::int64_t next_address_ = 0, reserved_ = 0, most_reserved_ = 0;
};

}  // namespace meshwright
