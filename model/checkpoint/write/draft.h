#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "model/checkpoint/checkpoint.h"

namespace meshwright {

struct Envelope;

struct CarriedItem {
  std::string name;
  NestedPath path;
  std::string archive;
};

/// What a new checkpoint is to hold.
struct CheckpointContents {
  /// Here a chunk is just a box, with the rank that has it in place of a file.
  std::vector<StoredTensor> tensors;
  /// Only PyTorch's format holds these.
  std::vector<CarriedItem> items;
  /// Only safetensors files hold these.
  std::map<std::string, std::string> notes;
  /// Small files such as config.json, by name. Only a folder holds these.
  std::map<std::string, std::string> companions;
  /// The source's files and values that are in none of those.
  std::vector<std::string> left_behind;
};

struct OutputFormat {
  CheckpointFormat format = CheckpointFormat::kHuggingFace;
  /// A Hugging Face folder starts a new file past this size.
  std::int64_t max_shard_bytes = 5'000'000'000;
  /// Paddle moved its metadata classes in 3.2.
  bool paddle_before_3_2 = false;

  /// Whether a tensor is one chunk, whatever its layout was.
  bool keeps_tensors_whole() const {
    return format == CheckpointFormat::kSafetensors || format == CheckpointFormat::kHuggingFace;
  }
};

struct DraftFile {
  std::string name;
  Rank owner = 0;
  std::int64_t bytes = 0;
  /// By offset, the bytes that belong to no chunk.
  std::map<std::int64_t, std::string> literals;

  Interval append(std::string literal);
};

/// A checkpoint that is yet to be written, with the place of every byte settled. So its chunks can be written in any
/// order, by any number of threads or ranks.
class Draft {
 public:
  /// Throws InputError if the format cannot hold a tensor.
  Draft(const CheckpointContents& contents, const OutputFormat& chosen);

  /// Finds or adds a data file.
  std::int32_t file(const std::string& name, Rank owner);
  /// Places a chunk at the end of a file, and returns its range there, envelope included.
  Interval append(std::int32_t file, const StoredTensor& tensor, Chunk& chunk);
  Envelope envelope(const StoredTensor& tensor, const Box& box, std::uint32_t crc) const;

  OutputFormat output;
  std::vector<StoredTensor> tensors;  // an empty one has one empty chunk
  std::vector<DraftFile> files;
  /// Metadata and companions, by name.
  std::map<std::string, std::string> small_files;

 private:
  std::map<std::string, std::int32_t> file_index_;
};

}  // namespace meshwright
