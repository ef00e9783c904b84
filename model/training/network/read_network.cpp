#include <algorithm>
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

/// What other programs call a size. Of these, GPT-2 alone reads some.
constexpr std::pair<std::string_view, std::string_view> kOtherNames[] = {{"n_layer", "num_hidden_layers"},
                                                                         {"n_layers", "num_hidden_layers"},
                                                                         {"num_layers", "num_hidden_layers"},
                                                                         {"n_embd", "hidden_size"},
                                                                         {"d_model", "hidden_size"},
                                                                         {"dim", "hidden_size"},
                                                                         {"n_head", "num_attention_heads"},
                                                                         {"n_heads", "num_attention_heads"},
                                                                         {"num_heads", "num_attention_heads"},
                                                                         {"n_kv_heads", "num_key_value_heads"},
                                                                         {"num_query_groups", "num_key_value_heads"},
                                                                         {"n_inner", "intermediate_size"},
                                                                         {"ffn_hidden_size", "intermediate_size"},
                                                                         {"n_positions", "max_position_embeddings"}};

/// A pasted config.json may have any keys, as its file may. Keys typed by hand are checked.
void check_typed_keys(const Field& model, const Value& base) {
  if (model["architectures"] || model["transformers_version"]) return;
  std::vector<std::string> keys = config_keys();
  const std::string type = model["model_type"].text_or(base["model_type"].text());
  for (const auto& [other, ours] : kOtherNames) {
    const bool is_read = same_name(type, "gpt2") && std::find(keys.begin(), keys.end(), other) != keys.end();
    if (type.empty() || is_read || base.contains(other)) continue;
    if (model[other]) model[other].fail("unknown key; did you mean '{}'?", ours);
    std::erase(keys, other);
  }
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
