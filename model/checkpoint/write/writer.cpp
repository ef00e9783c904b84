#include "model/checkpoint/write/writer.h"

#include "model/checkpoint/boxes.h"
#include "model/checkpoint/file.h"
#include "model/checkpoint/formats/zip.h"
#include "model/checkpoint/strided.h"

namespace meshwright {

CheckpointWriter::CheckpointWriter(const Draft& draft, std::string path, bool is_file)
    : draft_(&draft), path_(std::move(path)), is_file_(is_file), slab_(kSlabBytes) {}

std::string CheckpointWriter::path_of(std::int32_t file) const {
  return is_file_ ? path_ : path_ + "/" + draft_->files[file].name;
}

void CheckpointWriter::create(std::int32_t file) const {
  const File out(path_of(file), File::Mode::kWrite);
  out.reserve(draft_->files[file].bytes);
  for (const auto& [offset, bytes] : draft_->files[file].literals) out.write(offset, bytes);
}

void CheckpointWriter::write_chunk(const StoredTensor& tensor, const Chunk& chunk, const SlabSource& source) {
  const File out(path_of(chunk.file), File::Mode::kWrite);
  const bool needs_crc = draft_->output.format == CheckpointFormat::kTorch;
  const std::int64_t width = size_of(tensor.dtype);
  std::uint32_t crc = 0;
  std::int64_t end = chunk.offset;
  for (const Box& slab : stored::slabs_of(chunk.box, chunk.strides, kSlabBytes / width)) {
    const std::int64_t bytes = stored::volume(slab) * width;
    if (needs_crc || !source.copy || !source.copy(slab, out, end)) {
      source.read(slab, slab_.data());
      if (needs_crc) crc = update_crc(crc, slab_.data(), bytes);
      out.write(end, slab_.data(), bytes);
    }
    if (bytes >= kSlabBytes / 4) out.start_sync(end, bytes);
    end += bytes;
    if (source.wrote) source.wrote(bytes);
  }
  const Envelope envelope = draft_->envelope(tensor, chunk.box, crc);
  out.write(chunk.offset - std::ssize(envelope.before), envelope.before);
  out.write(end, envelope.after);
}

void CheckpointWriter::write_box(const StoredTensor& tensor, const Box& box, const std::byte* data) const {
  const Chunk& whole = tensor.chunks[0];
  const File out(path_of(whole.file), File::Mode::kWrite);
  const Shape sizes = stored::sizes(box);
  const std::int64_t width = size_of(tensor.dtype), first = stored::offset_within(box, whole.box, whole.strides);
  const stored::Walk walk(sizes, stored::row_major_strides(sizes), whole.strides);
  walk.for_each_run([&](std::int64_t from, std::int64_t to) {
    out.write(whole.offset + (first + to) * width, data + from * width, walk.run * width);
  });
  if (walk.run * width >= kSlabBytes / 4)
    out.start_sync(whole.offset + first * width, stored::span(sizes, whole.strides) * width);
}

void CheckpointWriter::sync(std::int32_t file) const { File(path_of(file), File::Mode::kWrite).sync(); }

void CheckpointWriter::write_small_files() const {
  if (is_file_) return;
  for (const auto& [name, bytes] : draft_->small_files) {
    const File out(path_ + "/" + name, File::Mode::kWrite);
    out.write(0, bytes);
    out.sync();
  }
}

}  // namespace meshwright
