#include "model/checkpoint/checksums.h"

#include <array>
#include <optional>
#include <vector>

#include "model/checkpoint/file.h"
#include "model/checkpoint/formats/zip.h"

namespace meshwright {
namespace {

/// Bounds the memory of scattered reads. What is not remembered is read again.
constexpr std::size_t kMostParts = 256;
constexpr std::int64_t kBlockBytes = 1 << 20;

/// The product of two polynomials modulo CRC-32's, with x^0 in the top bit.
constexpr std::uint32_t times(std::uint32_t a, std::uint32_t b) {
  constexpr std::uint32_t kPolynomial = 0xedb88320;
  std::uint32_t product = 0;
  for (; a != 0; a <<= 1) {
    if (a >> 31 != 0) product ^= b;
    b = b >> 1 ^ ((b & 1) != 0 ? kPolynomial : 0);
  }
  return product;
}

/// Entry k is x^(8 * 2^k): what 2^k further bytes multiply a CRC by.
constexpr auto kShifts = [] {
  std::array<std::uint32_t, 63> shifts{0x80000000U >> 8};
  for (std::size_t k = 1; k < shifts.size(); ++k) shifts[k] = times(shifts[k - 1], shifts[k - 1]);
  return shifts;
}();

}  // namespace

Checksum concatenated(const Checksum& first, const Checksum& second) {
  std::uint32_t shifted = first.crc;
  for (std::size_t k = 0; second.bytes >> k != 0; ++k) {
    if ((second.bytes >> k & 1) != 0) shifted = times(kShifts[k], shifted);
  }
  return {first.bytes + second.bytes, shifted ^ second.crc};
}

const std::pair<const std::int64_t, Checksum>* checksum_at(const CheckpointFile& file, std::int64_t offset) {
  const auto& checksums = file.checksums;
  const auto after = checksums.upper_bound(offset);
  if (after == checksums.begin()) return nullptr;
  const auto& guard = *std::prev(after);
  return offset < guard.first + guard.second.bytes ? &guard : nullptr;
}

void ChecksumLedger::add(std::int32_t file, std::int64_t offset, const void* data, std::int64_t bytes) {
  const auto* guard = checksum_at(checkpoint_->files[file], offset);
  if (guard == nullptr) return;
  bytes = std::min(bytes, guard->first + guard->second.bytes - offset);
  Checksum part{bytes, update_crc(0, data, bytes)};
  const std::lock_guard lock(mutex_);
  Parts& parts = ranges_[{file, guard->first}];
  const auto next = parts.lower_bound(offset), previous = next == parts.begin() ? parts.end() : std::prev(next);
  const std::int64_t previous_end = previous == parts.end() ? -1 : previous->first + previous->second.bytes;
  if (previous_end > offset || (next != parts.end() && next->first < offset + bytes)) return;
  if (next != parts.end() && next->first == offset + bytes) {
    part = concatenated(part, next->second);
    parts.erase(next);
  }
  if (previous_end == offset) {
    previous->second = concatenated(previous->second, part);
  } else if (parts.size() < kMostParts) {
    parts.emplace(offset, part);
  }
}

std::int64_t ChecksumLedger::settle(const std::function<void()>& progress) const {
  std::vector<std::byte> block;
  std::optional<File> open;
  std::int64_t read = 0;
  for (const auto& [place, parts] : ranges_) {
    const std::int32_t file = place.first;
    const std::int64_t start = place.second;
    Checksum sum;
    const auto read_up_to = [&](std::int64_t end) {
      while (start + sum.bytes < end) {
        if (!open || open->path() != checkpoint_->path_of(file))
          open.emplace(checkpoint_->path_of(file), File::Mode::kRead);
        block.resize(std::min(kBlockBytes, end - start - sum.bytes));
        open->read(start + sum.bytes, block.data(), std::ssize(block));
        sum = {sum.bytes + std::ssize(block), update_crc(sum.crc, block.data(), std::ssize(block))};
        read += std::ssize(block);
        if (progress) progress();
      }
    };
    for (const auto& [offset, part] : parts) {
      read_up_to(offset);
      sum = concatenated(sum, part);
    }
    const Checksum& expected = checkpoint_->files[file].checksums.at(start);
    read_up_to(start + expected.bytes);
    if (sum.crc != expected.crc) refuse(file, {start, expected.bytes});
  }
  return read;
}

void ChecksumLedger::refuse(std::int32_t file, Interval range) const {
  std::string holds;
  for (const StoredTensor& tensor : checkpoint_->tensors) {
    for (const Chunk& chunk : tensor.chunks) {
      if (holds.empty() && chunk.file == file && chunk.offset >= range.start && chunk.offset < range.end())
        holds = "; they hold part of " + tensor.name;
    }
  }
  throw InputError("{}: is damaged: bytes {} to {} fail their checksum{}", checkpoint_->path_of(file), range.start,
                   range.end(), holds);
}

}  // namespace meshwright
