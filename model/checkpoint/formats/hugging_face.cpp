#include "model/checkpoint/formats/hugging_face.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/base/document.h"
#include "model/checkpoint/formats/safetensors.h"

namespace meshwright {
namespace {

using Tensors = std::vector<StoredTensor*>;

void lay_out_file(Draft& draft, const std::string& name, Tensors tensors, const CheckpointContents& contents) {
  // Widest first keeps every tensor aligned.
  std::stable_sort(tensors.begin(), tensors.end(),
                   [](const auto* a, const auto* b) { return size_of(a->dtype) > size_of(b->dtype); });
  const std::int32_t file = draft.file(name, 0);
  draft.files[file].append(safetensors_header({tensors.begin(), tensors.end()}, contents.notes));
  for (StoredTensor* tensor : tensors) draft.append(file, *tensor, tensor->chunks[0]);
}

std::vector<Tensors> cut_into_shards(const Tensors& tensors, std::int64_t most_bytes) {
  std::vector<Tensors> shards(1);
  std::int64_t bytes = 0;
  for (StoredTensor* tensor : tensors) {
    if (bytes > 0 && bytes + tensor->bytes() > most_bytes) {
      shards.emplace_back();
      bytes = 0;
    }
    shards.back().push_back(tensor);
    bytes += tensor->bytes();
  }
  return shards;
}

void lay_out_shards(Draft& draft, const std::vector<Tensors>& shards, const CheckpointContents& contents) {
  Value weight_map = Value::map();
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    const std::string name = shards.size() == 1 ? "model.safetensors"
                                                : fmt::format("model-{:05}-of-{:05}.safetensors", i + 1, shards.size());
    lay_out_file(draft, name, shards[i], contents);
    for (const StoredTensor* tensor : shards[i]) {
      weight_map.append(tensor->name, name);
      bytes += tensor->bytes();
    }
  }
  const Value index = Value::map({{"metadata", Value::map({{"total_size", bytes}})}, {"weight_map", weight_map}});
  draft.small_files[fmt::format("model{}", kWeightIndexSuffix)] = to_json(index, /*indented=*/true) + "\n";
}

}  // namespace

void lay_out_hugging_face(Draft& draft, const CheckpointContents& contents) {
  const bool one_file = draft.output.format == CheckpointFormat::kSafetensors;
  Tensors weights, optimizer;
  for (StoredTensor& tensor : draft.tensors) {
    (!one_file && tensor.name.starts_with(kOptimizerPrefix) ? optimizer : weights).push_back(&tensor);
  }
  const std::vector<Tensors> shards = cut_into_shards(weights, draft.output.max_shard_bytes);
  if (contents.companions.contains("adapter_config.json")) {
    lay_out_file(draft, "adapter_model.safetensors", weights, contents);
  } else if (one_file || (shards.size() == 1 && optimizer.empty())) {
    lay_out_file(draft, "model.safetensors", weights, contents);
  } else {
    // The index also tells loaders that take every safetensors file to leave the optimiser's alone.
    lay_out_shards(draft, shards, contents);
  }
  if (!optimizer.empty()) lay_out_file(draft, kOptimizerFile, optimizer, contents);
}

}  // namespace meshwright
