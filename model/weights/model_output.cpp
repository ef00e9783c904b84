#include "model/weights/model_output.h"

#include <algorithm>
#include <filesystem>

#include "model/base/document.h"
#include "model/base/files.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/scales.h"
#include "model/checkpoint/write/contents.h"
#include "model/frameworks/megatron/checkpoint.h"
#include "model/frameworks/megatron/parameters.h"
#include "model/frameworks/transformers/fused_experts.h"
#include "model/weights/packing.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

/// Empty if the source has none.
std::string config_path(Folder& folder) {
  std::vector<std::string> paths = folder.names();
  for (std::string& path : folder.surroundings()) paths.push_back(std::move(path));
  const auto found =
      std::find_if(paths.begin(), paths.end(), [](const fs::path& path) { return path.filename() == "config.json"; });
  return found != paths.end() ? fs::absolute(folder.path_of(*found)).string() : "";
}

/// Adds the files that lie with the model's config and that the source lacks. False if the source's config stands.
bool add_model_files(CheckpointContents& contents, const ModelWeights& model) {
  const bool as_given = model.field.value().is_text();
  if (as_given && contents.companions.contains("config.json")) return false;
  std::error_code ignored;
  fs::path file = as_given && !model.network.folder.empty() ? model.field.path() : "";
  if (fs::is_directory(file, ignored)) file /= "config.json";
  Value config = model.network.config;
  config.erase("name");
  contents.companions["config.json"] =
      fs::is_regular_file(file, ignored) ? read_text_file(file) : to_json(config, /*indented=*/true) + "\n";
  for (const auto& entry : fs::directory_iterator(model.network.folder, ignored)) {
    const std::string name = entry.path().filename();
    const bool of_tokenizer = name.find("token") != std::string::npos || name.starts_with("vocab.") ||
                              name == "merges.txt" || name.starts_with("chat_template.") ||
                              name == "generation_config.json";
    if (of_tokenizer && is_companion_file(name) && entry.is_regular_file(ignored) &&
        !contents.companions.contains(name))
      contents.companions[name] = read_file(entry.path());
  }
  return true;
}

}  // namespace

ModelOutput::ModelOutput(const Field& given, Folder& folder, const Checkpoint& source, CheckpointFormat format)
    : keys_(given.value()), format_(format) {
  const bool to_megatron = format == CheckpointFormat::kMegatron;
  for (const char* key : {"transformer_impl", "stack_layers"}) {
    if (given[key] && !to_megatron) given[key].fail("goes with --to megatron");
  }
  for (const char* key : {"experts", "dst"}) {
    if (given[key] && to_megatron) given[key].fail("does not go with --to megatron, which loads under any layout");
  }
  if (given["experts"] && given["dst"]) given["dst"].fail("does not go with `experts`; convert in two steps");
  std::vector<std::string> names;
  for (const StoredTensor& tensor : source.tensors) names.push_back(tensor.name);
  from_megatron_ = find_megatron_naming(names).has_value();
  const bool by_hand = given["tensors"] || given["rename"];
  const bool for_transformers = from_megatron_ && format == CheckpointFormat::kHuggingFace && !by_hand;
  if (given["model"] || !(to_megatron || for_transformers || given["experts"])) return;
  const std::string config = config_path(folder);
  if (config.empty()) {
    given["model"].fail(
        "missing; give the model's Hugging Face config.json or a preset, which says how its tensors are fused{}",
        for_transformers ? "; tensors='*' would keep Megatron's" : "");
  }
  keys_.set("model", config);
}

void ModelOutput::pack(WeightSelection& selection) {
  if (!selection.model) return;
  const ModelWeights& model = *selection.model;
  const Field experts = keys()["experts"];
  if (format_ == CheckpointFormat::kMegatron) {
    stacked_ = keys()["stack_layers"].flag_or(megatron_stacks_layers(model));
    packed_ = megatron_tensors(model, {"", stacked_, reads_local_layers(keys()["transformer_impl"])});
  } else if (experts && experts.choice({"apart", "fused"}) == 1) {
    for (std::size_t layer = 0; layer < model.network.layers.size(); ++layer) {
      for (PackedTensor& tensor : fused_experts(model, layer)) packed_.push_back(std::move(tensor));
    }
  }
  pack_tensors(packed_, selection, views_);
  if (packed_.empty() || format_ == CheckpointFormat::kMegatron) return;
  for (WantedTensor& tensor : selection.tensors) tensor.name = name_in_transformers(tensor.name);
}

void ModelOutput::describe(CheckpointContents& contents, const Checkpoint& source, const WeightSelection& selection,
                           std::vector<std::string>& notes) const {
  const bool new_config = selection.model && add_model_files(contents, *selection.model);
  const auto quantized = [](const WantedTensor& tensor) { return tensor.form == WantedTensor::Form::kQuantized; };
  const auto scaled = [](const WantedTensor& tensor) { return is_scaled(*tensor.source); };
  const std::vector<WantedTensor>& tensors = selection.tensors;
  restate_dtype(contents, new_config ? std::nullopt : weights_dtype(source.tensors));
  restate_quantization(contents, selection.model || selection.widened > 0,
                       std::ranges::any_of(tensors, quantized) || (new_config && std::ranges::any_of(tensors, scaled)));
  if (selection.model) {
    // Megatron's modules have an item each for their FP8 state, which would drown the rest.
    std::int64_t states = 0;
    for (const StoredItem& item : source.items) {
      const bool of_module = item.name.find("._extra_state/") != std::string::npos;
      if (!of_module || states++ == 0) contents.left_behind.push_back(of_module ? "*._extra_state" : item.name);
    }
  }
  if (from_megatron_ && !selection.model && format_ == CheckpointFormat::kTorch) {
    if (std::erase(contents.left_behind, "common.pt") > 0)
      contents.companions["common.pt"] = read_file(source.folder + "/common.pt");
  } else if (from_megatron_ && contents.companions.erase("metadata.json") > 0) {
    contents.left_behind.emplace_back("metadata.json");
  }
  if (format_ != CheckpointFormat::kMegatron) return;
  add_megatron_files(contents, packed_, stacked_);
  notes.emplace_back(
      "For Megatron's --load, name the folder `release`, and write that word in a "
      "latest_checkpointed_iteration.txt beside it.");
}

}  // namespace meshwright
