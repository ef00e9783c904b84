#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>

#include "model/checkpoint/checkpoint.h"

namespace meshwright {

/// Checks a checkpoint's checksums from the bytes that are read anyway, in any order and by any thread.
class ChecksumLedger {
 public:
  explicit ChecksumLedger(const Checkpoint& checkpoint) : checkpoint_(&checkpoint) {}

  /// Takes in bytes that were read.
  void add(std::int32_t file, std::int64_t offset, const void* data, std::int64_t bytes);
  /// Reads what is left of each range that was touched, and throws InputError for one whose checksum differs.
  /// Returns the bytes that this read, and tells `progress` of each block.
  std::int64_t settle(const std::function<void()>& progress = {}) const;

  /// How many checksums `settle` checks.
  std::int64_t touched() const { return std::ssize(ranges_); }

 private:
  /// By where they start, disjoint parts of a guarded range.
  using Parts = std::map<std::int64_t, Checksum>;

  [[noreturn]] void refuse(std::int32_t file, Interval range) const;

  const Checkpoint* checkpoint_;
  std::mutex mutex_;
  std::map<std::pair<std::int32_t, std::int64_t>, Parts> ranges_;
};

/// The checksum that covers a byte of the file, after where its range starts. Null if none does.
const std::pair<const std::int64_t, Checksum>* checksum_at(const CheckpointFile& file, std::int64_t offset);

/// The CRC-32 of two runs of bytes laid end to end.
Checksum concatenated(const Checksum& first, const Checksum& second);

}  // namespace meshwright
