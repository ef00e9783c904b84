#include <filesystem>

#include "model/base/bundled.h"
#include "model/base/document.h"
#include "model/base/text.h"
#include "model/training/network/families.h"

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
    field.fail("'{}' is neither a preset nor a file; {}", name, suggest(name, bundled_names("models")));
  }
  const fs::path whole = fs::absolute(file, ignored).lexically_normal();
  NamedConfig named{load_document(file),
                    whole.filename() == "config.json" ? whole.parent_path().filename() : whole.stem(),
                    whole.parent_path()};
  if (!named.config.is_map()) field.fail("{} does not hold a model's config", file.string());
  return named;
}

/// A pasted config.json may have any keys, as its file may. Keys typed by hand are checked.
void check_typed_keys(const Field& model, const Value& base) {
  if (model["architectures"] || model["transformers_version"]) return;
  std::vector<std::string> keys = config_keys();
  keys.insert(keys.end(), base.keys().begin(), base.keys().end());
  keys.insert(keys.end(),
              {"preset", "name", "layers", "dtype", "torch_dtype", "bos_token_id", "eos_token_id", "pad_token_id",
               "use_cache", "pretraining_tp", "n_ctx", "embd_pdrop", "n_group", "topk_group", "topk_method",
               "moe_layer_freq", "num_nextn_predict_layers", "router_aux_loss_coef", "output_router_logits"});
  model.allow_only(keys);
}

}  // namespace

Network read_network(const Field& model) {
  if (!model) model.fail("missing; give a preset such as llama-3-8b, a config.json, a config's keys, or layers");
  NamedConfig named;
  if (!model.value().is_map()) {
    named = load_named_config(model);
  } else if (model["preset"]) {
    named = load_named_config(model["preset"]);
    check_typed_keys(model, named.config);
    named.config.merge(model.value());
    named.config.erase("preset");
  } else {
    check_typed_keys(model, Value());
    named.config = model.value();
  }

  Network network;
  const Field config(named.config, model.key());
  const std::string name = config["name"].text_or(named.name);
  if (config["layers"]) {
    network.name = "network";
    network.layers = read_opaque_layers(config["layers"]);
    config.allow_only({"name", "layers"});
    network.config = named.config;
  } else {
    network = read_config(named.config, model.key());
  }
  if (!name.empty()) network.name = name;
  network.folder = named.folder;
  return network;
}

}  // namespace meshwright
