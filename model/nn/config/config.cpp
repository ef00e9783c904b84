#include "model/nn/config/config.h"

#include <algorithm>

#include "model/base/document.h"
#include "model/base/text.h"

namespace meshwright::nn {
namespace {

/// What transformers and its users keep in a config beside the network: bookkeeping, tokens, generation and inference.
constexpr std::string_view kBesideTheNetwork =
    "_* *_token_id *_token_index *_token_ids *_version *_cache *_cache_* cache_* name model_type architectures "
    "auto_map dtype torch_dtype *_ssm_dtype pretraining_tp ep_size num_logits_to_keep return_dict output_* torchscript "
    "use_bfloat16 tf_legacy_loss chunk_size_feed_forward is_decoder is_encoder_decoder tie_encoder_decoder "
    "max_length min_length do_sample early_stopping num_beam* *_penalty temperature top_k top_p typical_p "
    "*no_repeat_ngram_size bad_words_ids num_return_sequences return_dict_in_generate remove_invalid_values "
    "*suppress_tokens finetuning_task id2label label2id num_labels tokenizer_class prefix task_specific_params "
    "problem_type classifier_dropout unsloth_* gradient_checkpointing";

/// Sizes whose absence is more likely a slip than a choice.
constexpr std::string_view kMainSizes[] = {"vocab_size",          "hidden_size",        "num_hidden_layers",
                                           "num_attention_heads", "intermediate_size",  "moe_intermediate_size",
                                           "num_experts",         "num_experts_per_tok"};

template <typename Names>
bool has_name(const Names& names, std::string_view key) {
  return std::any_of(names.begin(), names.end(), [&](std::string_view name) { return same_name(name, key); });
}

}  // namespace

Config::Config(Value given, Value defaults, std::vector<std::string> typed, std::string key)
    : given_(std::move(given)), defaults_(std::move(defaults)), typed_(std::move(typed)), key_(std::move(key)) {
  read_.insert(defaults_.keys().begin(), defaults_.keys().end());
}

bool Config::is_typed(std::string_view key) const { return has_name(typed_, key); }

Field Config::either(Spellings spellings) {
  accept(spellings);
  for (const bool typed_only : {true, false}) {
    for (const std::string_view key : spellings) {
      if (typed_only ? is_typed(key) : !given_[key].is_null()) return whole()[key];
    }
  }
  const std::string_view key = *spellings.begin();
  if (gives(key) || !defaults_.contains(key)) return whole()[key];
  defaulted_.emplace(key);
  return Field(defaults_, key_)[key];
}

double Config::probability(std::string_view key) {
  const Field field = (*this)[key];
  return field ? field.number(0, 1) : 0;
}

void Config::accept(Spellings keys) {
  for (const std::string_view key : keys) read_.emplace(key);
}

void Config::expect(std::string_view key, const Value& value) {
  if (given_[key] == value) accept({key});
}

void Config::note(std::string text) {
  if (!has_name(notes_, text)) notes_.push_back(std::move(text));
}

std::vector<std::string> Config::unread() const {
  static const std::vector<std::string_view> kPatterns = split(kBesideTheNetwork, ' ');
  std::vector<std::string> keys = given_.keys();
  std::erase_if(keys, [&](const std::string& key) {
    return read_.contains(key) || has_name(read_, key) ||
           std::ranges::any_of(kPatterns, [&](std::string_view pattern) { return glob_matches(pattern, key); });
  });
  return keys;
}

std::vector<std::string> Config::known() const { return {read_.begin(), read_.end()}; }

std::vector<std::string> Config::notes() const {
  std::vector<std::string> all = notes_, assumed;
  for (const std::string_view key : kMainSizes) {
    if (defaulted_.contains(key)) assumed.push_back(fmt::format("{} {}", key, to_json(defaults_[key])));
  }
  if (!assumed.empty())
    all.push_back(fmt::format("The config leaves sizes to transformers' defaults: {}.", join(assumed, ", ")));
  return all;
}

Value Config::settled() const {
  Value all = given_;
  all.merge(settled_);
  return all;
}

std::string word_of(const Field& field, std::string_view fallback) { return lower(trim(field.text_or(fallback))); }

}  // namespace meshwright::nn
