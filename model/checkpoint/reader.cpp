#include "model/checkpoint/reader.h"

#include "model/base/error.h"
#include "model/base/text.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/checksums.h"
#include "model/checkpoint/faults.h"
#include "model/checkpoint/file.h"
#include "model/checkpoint/scales.h"
#include "model/checkpoint/strided.h"
#include "model/checkpoint/views.h"

namespace meshwright {
namespace {

/// Small enough to stay in the cache between the read and the copy.
constexpr std::int64_t kStagingBytes = 256 << 10;
/// A system call costs about as much as reading this many bytes.
constexpr std::int64_t kCallBytes = 4 << 10;
constexpr std::size_t kOpenFiles = 256;

}  // namespace

struct CheckpointReader::Block {
  std::int32_t file;
  std::int64_t offset;
  DType from_dtype;
  std::byte* to;
  DType to_dtype;
  stored::Walk walk;
};

CheckpointReader::CheckpointReader(const Checkpoint& checkpoint, ChecksumLedger* ledger)
    : checkpoint_(&checkpoint), ledger_(ledger), staging_(kStagingBytes) {}

CheckpointReader::~CheckpointReader() = default;

const File& CheckpointReader::file(std::int32_t index) {
  if (!files_.contains(index)) {
    if (files_.size() == kOpenFiles) files_.clear();
    files_.emplace(index, std::make_unique<File>(checkpoint_->path_of(index), File::Mode::kRead));
  }
  return *files_[index];
}

void CheckpointReader::read(const StoredTensor& tensor, const Region& region, DType dtype, void* to) {
  if (region.size() != tensor.shape.size()) {
    throw InputError("{}: {} has shape {}, but {} dims are wanted", checkpoint_->path, tensor.name,
                     format_shape(tensor.shape), region.size());
  }
  if (!tensor.foreign_type.empty() && dtype != tensor.dtype) {
    throw InputError("{}: {} is {}, which cannot be cast", checkpoint_->path, tensor.name, tensor.foreign_type);
  }
  const Shape strides = stored::row_major_strides(local_shape(region));
  for (const auto& [box, position] : stored::boxes_of(region)) {
    require_readable(*checkpoint_, tensor, box);
    read(tensor, box, dtype, static_cast<std::byte*>(to) + position * size_of(dtype), strides);
  }
}

void CheckpointReader::read(const StoredTensor& tensor, const Box& box, DType dtype, std::byte* to,
                            const Shape& to_strides) {
  for (const Chunk& chunk : chunks_near(tensor, box)) {
    const auto part = stored::overlap(chunk.box, box);
    if (!part) continue;
    std::byte* place = to + stored::offset_within(*part, box, to_strides) * size_of(dtype);
    if (chunk.scales && dtype != tensor.dtype) {
      read_scaled_part(tensor, chunk, *part, dtype, place, to_strides);
    } else {
      read_part(tensor, chunk, *part, dtype, place, to_strides);
    }
  }
}

void CheckpointReader::read_part(const StoredTensor& tensor, const Chunk& chunk, const Box& part, DType dtype,
                                 std::byte* to, const Shape& to_strides) {
  read_block({chunk.file, chunk.offset + stored::offset_within(part, chunk.box, chunk.strides) * size_of(tensor.dtype),
              tensor.dtype, to, dtype, stored::Walk(stored::sizes(part), chunk.strides, to_strides)});
}

void CheckpointReader::read_scaled_part(const StoredTensor& tensor, const Chunk& chunk, const Box& part, DType dtype,
                                        std::byte* to, const Shape& to_strides) {
  std::vector<float> values;
  for (const Box& slab : stored::slabs_of(part, stored::row_major_strides(stored::sizes(part)), kStagingBytes)) {
    const Shape sizes = stored::sizes(slab), strides = stored::row_major_strides(sizes);
    values.resize(elements(sizes));
    auto* wide = reinterpret_cast<std::byte*>(values.data());
    read_part(tensor, chunk, slab, DType::kFloat32, wide, strides);
    apply_scales(*this, chunk, slab, values);
    overflows_ +=
        stored::Walk(sizes, strides, to_strides)
            .copy(wide, DType::kFloat32, to + stored::offset_within(slab, part, to_strides) * size_of(dtype), dtype);
  }
}

void CheckpointReader::read_bytes(std::int32_t index, std::int64_t offset, std::byte* to, std::int64_t bytes) {
  file(index).read(offset, to, bytes);
  bytes_read_ += bytes;
  if (ledger_ != nullptr) ledger_->add(index, offset, to, bytes);
}

void CheckpointReader::read_block(Block block) {
  auto& axes = block.walk.axes;
  const std::int64_t width = size_of(block.from_dtype);
  std::int64_t span = block.walk.run * width, runs = 1;
  for (const Move::Axis& axis : axes) {
    span += (axis.count - 1) * axis.from_stride * width;
    runs *= axis.count;
  }
  if (axes.empty() && block.from_dtype == block.to_dtype) return read_bytes(block.file, block.offset, block.to, span);
  if (span <= kStagingBytes && span <= runs * (block.walk.run * width + kCallBytes)) {
    read_bytes(block.file, block.offset, staging_.data(), span);
    overflows_ += block.walk.copy(staging_.data(), block.from_dtype, block.to, block.to_dtype);
    return;
  }
  const Move::Axis outer = axes.empty() ? Move::Axis{block.walk.run, 1, 1} : axes.front();
  const std::int64_t half = outer.count / 2;
  for (const Interval range : {Interval{0, half}, {half, outer.count - half}}) {
    Block part = block;
    part.offset += range.start * outer.from_stride * width;
    part.to += range.start * outer.to_stride * size_of(block.to_dtype);
    (axes.empty() ? part.walk.run : part.walk.axes.front().count) = range.size;
    if (!axes.empty() && range.size == 1) part.walk.axes.erase(part.walk.axes.begin());
    read_block(std::move(part));
  }
}

bool CheckpointReader::copy(const StoredTensor& tensor, const Box& box, const File& to, std::int64_t to_offset) {
  const Shape sizes = stored::sizes(box);
  for (const Chunk& chunk : chunks_near(tensor, box)) {
    const auto part = stored::overlap(chunk.box, box);
    if (!part) continue;
    if (*part != box || !stored::Walk(sizes, chunk.strides, stored::row_major_strides(sizes)).axes.empty()) break;
    const std::int64_t width = size_of(tensor.dtype), bytes = elements(sizes) * width;
    const std::int64_t from = chunk.offset + stored::offset_within(box, chunk.box, chunk.strides) * width;
    if (ledger_ != nullptr && checksum_at(checkpoint_->files[chunk.file], from) != nullptr) break;
    const std::int64_t copied = to.copy_from(file(chunk.file), from, to_offset, bytes);
    bytes_read_ += copied;
    return copied == bytes;
  }
  return false;
}

std::string CheckpointReader::read(const StoredItem& item) {
  const std::string& fault = checkpoint_->files[item.file].fault;
  if (!fault.empty()) throw InputError("{}: {}; it holds {}", checkpoint_->path_of(item.file), fault, item.name);
  std::string bytes(item.extent.size, '\0');
  file(item.file).read(item.extent.start, bytes.data(), item.extent.size);
  return bytes;
}

}  // namespace meshwright
