#include "model/checkpoint/write/draft.h"

#include "model/checkpoint/boxes.h"
#include "model/checkpoint/formats/hugging_face.h"
#include "model/checkpoint/formats/paddle.h"
#include "model/checkpoint/formats/torch.h"

namespace meshwright {

Interval DraftFile::append(std::string literal) {
  const Interval range{bytes, std::ssize(literal)};
  bytes = range.end();
  literals.emplace(range.start, std::move(literal));
  return range;
}

Draft::Draft(const CheckpointContents& contents, const OutputFormat& chosen)
    : output(chosen), tensors(contents.tensors), small_files(contents.companions) {
  for (StoredTensor& tensor : tensors) {
    if (output.keeps_tensors_whole() || tensor.chunks.empty()) tensor.chunks = {{stored::whole(tensor.shape)}};
  }
  if (output.format > CheckpointFormat::kPaddle)
    throw InputError("only `checkpoint convert` writes {}; save as hf or dcp, and convert that",
                     name_of(output.format));
  if (output.keeps_tensors_whole()) {
    lay_out_hugging_face(*this, contents);
  } else if (output.format == CheckpointFormat::kTorch) {
    lay_out_torch(*this, contents);
  } else {
    lay_out_paddle(*this);
  }
}

std::int32_t Draft::file(const std::string& name, Rank owner) {
  const auto [entry, fresh] = file_index_.try_emplace(name, static_cast<std::int32_t>(files.size()));
  if (fresh) files.push_back({name, owner});
  return entry->second;
}

Interval Draft::append(std::int32_t file, const StoredTensor& tensor, Chunk& chunk) {
  const Envelope around = envelope(tensor, chunk.box, 0);
  const std::int64_t start = files[file].bytes;
  chunk.file = file;
  chunk.offset = start + std::ssize(around.before);
  chunk.strides = stored::row_major_strides(stored::sizes(chunk.box));
  files[file].bytes = chunk.offset + stored::volume(chunk.box) * size_of(tensor.dtype) + std::ssize(around.after);
  return {start, files[file].bytes - start};
}

Envelope Draft::envelope(const StoredTensor& tensor, const Box& box, std::uint32_t crc) const {
  if (output.keeps_tensors_whole()) return {};
  return output.format == CheckpointFormat::kTorch ? torch_envelope(tensor, box, crc) : paddle_envelope(tensor, box);
}

}  // namespace meshwright
