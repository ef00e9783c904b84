#include <algorithm>
#include <filesystem>

#include "model/base/bundled.h"
#include "model/base/document.h"
#include "model/base/text.h"
#include "model/nn/config/family.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

struct NamedConfig {
  Value config = Value::map();
  std::string name;
  std::string folder;
};

NamedConfig load_named_config(const Field& field) {
  const std::string name = field.text();
  fs::path file = field.path();
  std::error_code ignored;
  const bool is_folder = fs::is_directory(file, ignored);
  if (is_folder) file /= "config.json";
  if (auto preset = bundled_document("models", name); preset && !(is_folder && fs::exists(file, ignored))) {
    return {std::move(*preset), lower(name)};
  }
  if (!fs::exists(file, ignored)) {
    if (is_folder) field.fail("the folder {} has no config.json", field.path());
    // A name on the Hugging Face Hub has an owner before it, and often a maker's name too.
    const std::string last = lower(fs::path(name).filename().string());
    std::string nearest;
    for (const std::string& preset : bundled_names("models")) {
      if (last.find(preset) != std::string::npos && preset.size() > nearest.size()) nearest = preset;
    }
    field.fail("'{}' is neither a preset nor a file; {}{}", name,
               nearest.empty() ? suggest(last, bundled_names("models")) : fmt::format("did you mean '{}'?", nearest),
               name.find('/') != std::string::npos && !name.ends_with(".json")
                   ? " (for a model on the Hugging Face Hub, download its config.json and give the path)"
                   : "");
  }
  const fs::path whole = fs::absolute(file, ignored).lexically_normal();
  NamedConfig named{load_document(file),
                    whole.filename() == "config.json" ? whole.parent_path().filename() : whole.stem(),
                    whole.parent_path()};
  if (!named.config.is_map()) field.fail("{} does not hold a model's config", file.string());
  return named;
}

/// The language model of a config that wraps one, as a vision-language model's does. What the wrapper says of the head
/// and of storage holds for it.
Value language_model_of(const Value& outer) {
  Value inner = outer["text_config"].is_map() ? outer["text_config"] : outer["llm_config"];
  if (!inner.is_map()) return outer;
  for (const std::string_view key :
       {"tie_word_embeddings", "architectures", "quantization_config", "id2label", "num_labels", "name"}) {
    if (!outer[key].is_null()) inner.set(key, outer[key]);
  }
  for (const std::string_view key : {"model_type", "dtype", "torch_dtype"}) {
    if (inner[key].is_null() && !outer[key].is_null()) inner.set(key, outer[key]);
  }
  return inner;
}

/// `typed` is what the job lays over the config, or null.
Network read_language_model(Value config, Value typed, const std::string& key) {
  if (typed["text_config"].is_map() && config.size() == 0) std::swap(config, typed);
  if (const Value inner = typed["text_config"]; inner.is_map()) {
    typed.erase("text_config");
    typed.merge(inner);
  }
  Value language = language_model_of(config);
  const bool wrapped = language != config || language.contains("vision_config");
  for (const std::string_view tower : {"vision_config", "audio_config"}) language.erase(tower);
  if (typed.size() > 0) language.merge(typed);
  Network network = nn::read_config(language, typed.keys(), key);
  if (wrapped) {
    network.notes.insert(network.notes.begin(),
                         "This is the config's language model alone: its vision or audio tower is left out.");
  }
  return network;
}

}  // namespace

Network read_network(const Field& model) {
  if (!model) model.fail("missing; give a preset such as llama-3-8b, a config.json, a config's keys, or layers");
  NamedConfig named;
  Value typed = Value::map();
  if (!model.value().is_map()) {
    named = load_named_config(model);
  } else if (model["preset"]) {
    named = load_named_config(model["preset"]);
    typed = model.value();
    typed.erase("preset");
  } else {
    // A pasted config.json may have any keys, as its file may.
    (model["architectures"] || model["transformers_version"] ? named.config : typed) = model.value();
    named.config.locate(model.value().source(), model.value().line());
  }

  Value all = named.config;
  all.merge(typed);
  const Field config(all, model.key());
  Network network =
      config["layers"] ? nn::read_opaque_network(config) : read_language_model(named.config, typed, model.key());
  if (const std::string name = config["name"].text_or(named.name); !name.empty()) network.name = name;
  network.folder = named.folder;
  return network;
}

}  // namespace meshwright
