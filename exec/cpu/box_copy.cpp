#include "exec/cpu/box_copy.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <cstring>

namespace meshwright::cpu {
namespace {

// Elements that go through all stages of a computed row while they are in the first-level cache.
constexpr std::int64_t kBlock = 1024;
constexpr std::int64_t kCacheLine = 64;

template <std::size_t kBytes>
void move_small_rows(const std::byte* from, std::byte* to, const MwAxis rows) {
  for (std::int64_t row = 0; row < rows.count; ++row) {
    std::memmove(to + row * rows.to_stride, from + row * rows.from_stride, kBytes);
  }
}

#ifdef __SSE2__
// Writes whole cache lines without reading them first. A row is at least a line long.
void stream_rows(const std::byte* from, std::byte* to, const MwAxis rows, std::int64_t bytes) {
  for (std::int64_t row = 0; row < rows.count; ++row) {
    const std::byte* const source = from + row * rows.from_stride;
    std::byte* const target = to + row * rows.to_stride;
    const auto first = static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(target) % kCacheLine);
    const std::int64_t end = bytes - (bytes - first) % kCacheLine;
    if (first > 0) std::memmove(target, source, first);
    for (std::int64_t at = first; at < end; at += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(target + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(source + at)));
    }
    if (end < bytes) std::memmove(target + end, source + end, bytes - end);
  }
  _mm_sfence();
}
#endif

void move_rows(const std::byte* from, std::byte* to, const MwAxis rows, std::int64_t bytes) {
#ifdef __SSE2__
  // Scattered rows that would not stay in the cache anyway. With a scattered source, plain stores are quicker.
  constexpr std::int64_t kBeyondCache = std::int64_t{8} << 20;
  const bool scatters = rows.count > 1 && rows.from_stride == bytes && rows.to_stride > bytes;
  if (scatters && bytes >= 4 * kCacheLine && rows.count * bytes >= kBeyondCache)
    return stream_rows(from, to, rows, bytes);
#endif
  for (std::int64_t row = 0; row < rows.count; ++row) {
    std::memmove(to + row * rows.to_stride, from + row * rows.from_stride, bytes);
  }
}

void copy_rows(const std::byte* from, std::byte* to, const MwAxis& rows, std::int64_t bytes) {
  switch (bytes) {
    case 1:
      return move_small_rows<1>(from, to, rows);
    case 2:
      return move_small_rows<2>(from, to, rows);
    case 4:
      return move_small_rows<4>(from, to, rows);
    case 8:
      return move_small_rows<8>(from, to, rows);
    default:
      return move_rows(from, to, rows, bytes);
  }
}

}  // namespace

BoxCopy::BoxCopy(const MwCopy& copy) : multiply_(copy.multiply), divide_(copy.divide) {
  const auto from_dtype = static_cast<DType>(copy.from_dtype);
  const auto to_dtype = static_cast<DType>(copy.to_dtype);
  from_size_ = copy.fills != 0 ? 0 : size_of(from_dtype);
  to_size_ = size_of(to_dtype);
  if (copy.fills != 0) {
    filler_.resize(kBlock * to_size_);
    fill_run(filler_.data(), kBlock, to_dtype, copy.fill);
  } else if (from_dtype != to_dtype) {
    cast_ = cast_run(from_dtype, to_dtype);
  }
  if (copy.combine != MW_NO_REDUCTION) combine_ = combine_run(to_dtype, static_cast<Reduction>(copy.combine));
  if (multiply_ != 1 || divide_ != 1) scale_ = scale_run(to_dtype);

  for (std::int64_t i = 0; i < copy.move_count; ++i) {
    const MwMove& move = copy.moves[i];
    Box box{static_cast<const std::byte*>(move.from), static_cast<std::byte*>(move.to), move.run, {}};
    for (const MwAxis* axis = move.axes; axis != move.axes + move.axis_count; ++axis) {
      box.axes.push_back({axis->count, axis->from_stride * from_size_, axis->to_stride * to_size_});
    }
    if (box.axes.empty()) box.axes.push_back({1, 0, 0});
    boxes_.push_back(std::move(box));
  }
}

void BoxCopy::run() const {
  for (const Box& box : boxes_) run_axis(box, 0, filler_.empty() ? box.from : filler_.data(), box.to);
}

void BoxCopy::run_axis(const Box& box, std::size_t axis, const std::byte* from, std::byte* to) const {
  const MwAxis& along = box.axes[axis];
  const bool innermost = axis + 1 == box.axes.size();
  if (innermost && filler_.empty() && cast_ == nullptr && combine_ == nullptr && scale_ == nullptr) {
    return copy_rows(from, to, along, box.run * to_size_);
  }
  for (std::int64_t i = 0; i < along.count; ++i) {
    if (innermost) {
      compute_row(from + i * along.from_stride, to + i * along.to_stride, box.run);
    } else {
      run_axis(box, axis + 1, from + i * along.from_stride, to + i * along.to_stride);
    }
  }
}

void BoxCopy::compute_row(const std::byte* from, std::byte* to, std::int64_t count) const {
  alignas(kCacheLine) std::byte cast_block[kBlock * sizeof(double)];
  for (std::int64_t done = 0; done < count; done += kBlock) {
    const std::int64_t size = std::min(kBlock, count - done);
    const std::byte* source = from + done * from_size_;
    std::byte* target = to + done * to_size_;
    if (cast_ != nullptr) {
      std::byte* cast_to = combine_ != nullptr ? cast_block : target;
      cast_(cast_to, source, size);
      source = cast_to;
    }
    if (combine_ != nullptr) {
      combine_(target, target, source, size);
    } else if (source != target) {
      std::memmove(target, source, size * to_size_);
    }
    if (scale_ != nullptr) scale_(target, size, multiply_, divide_);
  }
}

}  // namespace meshwright::cpu
