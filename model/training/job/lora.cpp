#include "model/training/job/lora.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "model/base/document.h"
#include "model/base/text.h"
#include "model/checkpoint/checkpoint.h"
#include "model/nn/modules/attention.h"

namespace meshwright {
namespace {

constexpr std::int64_t kMostRank = 1 << 16;
constexpr std::string_view kAllLinear = "all-linear";
constexpr std::string_view kPeftPrefix = "base_model.model.";
constexpr std::string_view kBaseKey = "base_model_name_or_path";

std::string module_of(const std::string& weight_name) { return weight_name.substr(0, weight_name.rfind('.')); }

bool matches(const std::string& target, const Layer& layer, const Parameter& parameter) {
  if (!parameter.adaptable) return false;
  if (target == kAllLinear) return layer.is_transformer_block();
  const std::string module = module_of(layer.full_name(parameter));
  return module == target || module.ends_with("." + target);
}

std::vector<std::string> read_targets(const Field& field, const Network& network) {
  std::vector<std::string> targets;
  for (const Field& item : field.items()) {
    const std::string& target = targets.emplace_back(item.text());
    std::set<std::string> known = {std::string(kAllLinear)};
    bool found = false;
    for (const Layer& layer : network.layers) {
      for (const Parameter& parameter : layer.parameters) {
        if (found || !parameter.adaptable) continue;
        found = matches(target, layer, parameter);
        const std::string module = module_of(layer.full_name(parameter));
        known.insert(module.substr(module.rfind('.') + 1));
      }
    }
    if (!found)
      item.fail("no linear layer that can take an adapter is named '{}'; {}", target,
                suggest(target, {known.begin(), known.end()}));
  }
  if (targets.empty()) field.fail("name at least one linear layer, such as q_proj");
  return targets;
}

/// PEFT's own default where the model has those layers.
Value default_targets(const Network& network) {
  const nn::Attention* attention = network.find<nn::Attention>();
  if (attention == nullptr) return kAllLinear;
  if (!attention->config.fused_name.empty()) return attention->config.fused_name;
  return Value::list(std::vector{"q_proj", "v_proj"});
}

bool is_set(const Value& value) {
  if (value.is_list() || value.is_map()) return value.size() > 0;
  if (value.is_text()) return value.text() != "none";
  return value.is_number() || value.flag();
}

/// The modules that the adapter has tensors for.
Value stored_targets(const std::string& folder) {
  const Checkpoint adapter = open_checkpoint(folder);
  std::set<std::string> modules;
  for (const StoredTensor& tensor : adapter.tensors) {
    const std::size_t end = tensor.name.find(".lora_", kPeftPrefix.size());
    if (tensor.name.starts_with(kPeftPrefix) && end != std::string::npos)
      modules.insert(tensor.name.substr(kPeftPrefix.size(), end - kPeftPrefix.size()));
  }
  return Value::list(modules);
}

Lora read_adapter(const Field& folder, const Network& network) {
  const std::string path = folder.path() + "/adapter_config.json";
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) folder.fail("{} does not exist", path);
  Lora lora{.adapter = folder.path(), .config = load_document(path)};
  const Field config(lora.config);
  if (config["peft_type"]) config["peft_type"].choice({"LORA"});
  for (const std::string_view key :
       {"use_dora", "use_qalora", "bias", "lora_bias", "rank_pattern", "alpha_pattern", "modules_to_save",
        "layer_replication", "target_parameters", "trainable_token_indices", "alora_invocation_tokens"}) {
    if (is_set(config[key].value())) config[key].fail("only plain LoRA adapters can be trained");
  }
  lora.rank = config["r"].integer(1, kMostRank);
  lora.alpha = config["lora_alpha"].number_or(lora.alpha);
  lora.rank_stabilized = config["use_rslora"].flag_or(false);
  // Text is a regular expression, in Python's dialect. The tensors tell what it and the other filters came to.
  const Field targets = config["target_modules"];
  if ((targets.value().is_text() && targets.text() != kAllLinear) || is_set(config["layers_to_transform"].value()) ||
      is_set(config["exclude_modules"].value())) {
    const Value stored = stored_targets(lora.adapter);
    lora.targets = read_targets(Field(stored, folder.key()), network);
  } else {
    lora.targets = read_targets(targets, network);
  }
  return lora;
}

void require_as_saved(const Field& field, const Lora& lora, const Lora& saved, const Network& network) {
  const auto compare = [&](std::string_view key, auto given, auto was) {
    if (given != was) field.fail("{} is {} here, but {} in the run that data.resume goes on from", key, given, was);
  };
  compare("rank", lora.rank, saved.rank);
  compare("alpha", lora.alpha, saved.alpha);
  compare("use_rslora, which lora.adapter sets,", lora.rank_stabilized, saved.rank_stabilized);
  for (const Layer& layer : network.layers) {
    for (const Parameter& parameter : layer.parameters) {
      const auto state = [&](const Lora& of) {
        return std::string_view(of.adapts(layer, parameter) ? "among the targets" : "no target");
      };
      compare(module_of(layer.full_name(parameter)), state(lora), state(saved));
    }
  }
}

}  // namespace

double Lora::scale() const {
  return alpha / (rank_stabilized ? std::sqrt(static_cast<double>(rank)) : static_cast<double>(rank));
}

bool Lora::adapts(const Layer& layer, const Parameter& parameter) const {
  return std::any_of(targets.begin(), targets.end(),
                     [&](const std::string& target) { return matches(target, layer, parameter); });
}

Lora read_lora(const Field& field, const Network& network) {
  field.allow_only({"rank", "alpha", "targets", "adapter", "base"});
  if (!network.is_language_model()) field.fail("a network given layer by layer has no linear layers to adapt");
  const bool four_bit_base = field["base"] && field["base"].choice({"same", "nf4"}) == 1;
  if (field["adapter"]) {
    for (const std::string_view key : {"rank", "alpha", "targets"}) {
      if (field[key]) field[key].fail("the adapter's own config sets this; give either it or lora.adapter");
    }
    Lora saved = read_adapter(field["adapter"], network);
    saved.four_bit_base = four_bit_base;
    return saved;
  }
  Lora lora{.four_bit_base = four_bit_base};
  lora.rank = field["rank"].integer_or(lora.rank, 1, kMostRank);
  lora.alpha = field["alpha"].number_or(lora.alpha);
  const Value usual = default_targets(network);
  lora.targets = read_targets(field["targets"] ? field["targets"] : Field(usual, "lora.targets"), network);
  const bool all_linear = lora.targets == std::vector{std::string(kAllLinear)};
  lora.config = Value::map({{"peft_type", "LORA"},
                            {"task_type", "CAUSAL_LM"},
                            {"r", lora.rank},
                            {"lora_alpha", lora.alpha},
                            {"lora_dropout", 0.0},
                            {"bias", "none"},
                            {"target_modules", all_linear ? Value(kAllLinear) : Value::list(lora.targets)}});
  return lora;
}

void tie_lora_to_data(const Field& field, TrainJob& job) {
  const Field weights = field["data"]["weights"], resume = field["data"]["resume"];
  std::error_code ignored;
  if (resume && std::filesystem::exists(job.data.resume + "/adapter_config.json", ignored)) {
    if (!job.lora)
      field["lora"].fail("missing; data.resume holds an adapter, so give lora as in the run that saved it");
    const Lora saved = read_adapter(resume, *job.network);
    require_as_saved(field["lora"], *job.lora, saved, *job.network);
    const Value* base = saved.config.find(kBaseKey);
    if (base != nullptr && !base->is_null() && !weights)
      weights.fail("missing; the adapter in data.resume was trained on {}", base->text());
    if (base != nullptr && base->is_null() && weights)
      weights.fail("the adapter in data.resume was trained on weights from the seed; leave this out");
  }
  if (!job.lora || (weights && !job.lora->config[kBaseKey].text().empty())) return;
  job.lora->config.set(kBaseKey, weights ? Value(std::filesystem::absolute(job.data.weights).string()) : Value());
}

std::string adapter_name(const std::string& weight_name, char matrix) {
  return fmt::format("{}{}.lora_{}.weight", kPeftPrefix, module_of(weight_name), matrix);
}

}  // namespace meshwright
