#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/checkpoint/checkpoint.h"

namespace meshwright {

inline constexpr std::string_view kWeightIndexSuffix = ".safetensors.index.json";
/// In a Hugging Face folder, tensors whose names start so lie in a file of their own, which transformers ignores.
inline constexpr std::string_view kOptimizerPrefix = "optimizer.";
inline constexpr const char* kOptimizerFile = "optimizer.safetensors";

/// The one file that was named, or a Hugging Face folder. Nothing if the folder has no safetensors.
std::optional<Checkpoint> index_safetensors(Folder& folder);

struct SafetensorsHeader {
  std::vector<StoredTensor> tensors;  // each with one chunk
  std::map<std::string, std::string> notes;
};

/// Throws Malformed.
SafetensorsHeader read_safetensors_header(Folder& folder, const CheckpointFile& file, std::int32_t file_index);
/// What precedes the data of these tensors, laid end to end in this order.
std::string safetensors_header(const std::vector<const StoredTensor*>& tensors,
                               const std::map<std::string, std::string>& notes);

struct TensorInMemory {
  std::string name;
  DType dtype = DType::kFloat32;
  Shape shape;
  const void* data = nullptr;  // row-major
};

/// Replaces the file whole or not at all.
void write_safetensors(const std::string& path, std::vector<TensorInMemory> tensors);

}  // namespace meshwright
