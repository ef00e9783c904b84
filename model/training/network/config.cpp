#include <algorithm>

#include "model/base/document.h"
#include "model/base/text.h"
#include "model/training/network/families.h"

namespace meshwright {
namespace {

constexpr std::int64_t kMostWidth = 1 << 20;
constexpr std::int64_t kMostHeads = 1 << 12;
constexpr std::int64_t kMostExperts = 1 << 14;
constexpr std::int64_t kMostTokens = 1 << 28;

struct Family {
  std::string type;
  /// What the transformers library assumes for keys that a config leaves out, where families differ.
  std::string_view defaults;
};

std::string name_or(const Field& field, std::string_view fallback) { return lower(trim(field.text_or(fallback))); }

const Family& find_family(const Field& type) {
  static const std::vector<Family> kFamilies = {
      {"llama", "{}"},
      {"mistral", R"({"num_key_value_heads": 8, "sliding_window": 4096})"},
      {"qwen2", R"({"sliding_window": 4096, "max_window_layers": 28})"},
      {"qwen3", R"({"head_dim": 128, "sliding_window": 4096, "max_window_layers": 28})"},
      {"gpt2", R"({"tie_word_embeddings": true})"},
      {"mixtral", R"({"num_key_value_heads": 8, "rms_norm_eps": 1e-5, "rope_theta": 1e6, "norm_topk_prob": true})"},
      {"qwen3_moe", R"({"num_key_value_heads": 4, "sliding_window": 4096})"},
      {"deepseek_v3", R"({"q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64,
          "v_head_dim": 128, "n_shared_experts": 1, "first_k_dense_replace": 3, "norm_topk_prob": true,
          "routed_scaling_factor": 2.5})"},
  };
  const std::string given = name_or(type, "");
  std::vector<std::string> types;
  for (const Family& family : kFamilies) {
    if (same_name(family.type, given)) return family;
    types.push_back(family.type);
  }
  type.fail("{}; the known types are {}. Any other network can be given layer by layer, as model: {{layers: [...]}}",
            type ? fmt::format("unknown type '{}'", given) : "missing", join(types, ", "));
}

/// The first of a value's spellings that is given, else the first.
Field either(const Field& config, std::initializer_list<std::string_view> spellings) {
  for (const std::string_view key : spellings) {
    if (config[key]) return config[key];
  }
  return config[*spellings.begin()];
}

double probability(const Field& field, double fallback) { return field ? field.number(0, 1) : fallback; }

std::int64_t even_head_dim(const Transformer& sizes, const Field& heads) {
  if (sizes.hidden % sizes.heads != 0) {
    heads.fail("{} heads do not divide the hidden size {}", sizes.heads, sizes.hidden);
  }
  return sizes.hidden / sizes.heads;
}

Rope read_rope(const Field& config) {
  const Field given = either(config, {"rope_scaling", "rope_parameters"});
  const Field theta = config["rope_parameters"]["rope_theta"];
  Rope rope;
  if (const Field base = theta ? theta : config["rope_theta"]) rope.theta = base.number(1);
  rope.scaling = name_or(either(given, {"rope_type", "type"}), rope.scaling);
  if (given["factor"]) rope.factor = given["factor"].number(1e-3);
  rope.low_frequency_factor = given["low_freq_factor"].number_or(rope.low_frequency_factor);
  rope.high_frequency_factor = given["high_freq_factor"].number_or(rope.high_frequency_factor);
  rope.original_positions = given["original_max_position_embeddings"].integer_or(0, 1, kMostTokens);
  return rope;
}

std::optional<Experts> read_experts(const std::string& type, const Field& config) {
  const bool deepseek = type == "deepseek_v3";
  if (type != "mixtral" && type != "qwen3_moe" && !deepseek) return std::nullopt;
  const std::string_view usual = deepseek            ? "n_routed_experts"
                                 : type == "mixtral" ? "num_local_experts"
                                                     : "num_experts";
  Experts experts;
  experts.count = either(config, {usual, "num_local_experts", "num_experts"}).integer(1, kMostExperts);
  const Field per_token = config["num_experts_per_tok"];
  experts.per_token = per_token.integer(1);
  if (experts.per_token > experts.count) {
    per_token.fail("a token cannot visit {} of {} experts", experts.per_token, experts.count);
  }
  experts.intermediate =
      config[type == "mixtral" ? "intermediate_size" : "moe_intermediate_size"].integer(1, kMostWidth);
  experts.normalize_weights = config["norm_topk_prob"].flag_or(false);
  if (deepseek) {
    experts.shared_intermediate = experts.intermediate * config["n_shared_experts"].integer_or(0, 0, 64);
    experts.sigmoid_scores = name_or(config["scoring_func"], "sigmoid") == "sigmoid";
    experts.routed_scale = config["routed_scaling_factor"].number_or(1);
  }
  return experts;
}

Transformer read_gpt2(const Field& config) {
  Transformer sizes;
  sizes.blocks = either(config, {"num_hidden_layers", "n_layer"}).integer(1, kMostLayers);
  sizes.hidden = either(config, {"hidden_size", "n_embd"}).integer(1, kMostWidth);
  const Field heads = either(config, {"num_attention_heads", "n_head"});
  sizes.heads = sizes.key_value_heads = heads.integer(1, kMostHeads);
  sizes.head_dim = sizes.value_dim = even_head_dim(sizes, heads);
  sizes.intermediate = either(config, {"n_inner", "intermediate_size"}).integer_or(4 * sizes.hidden, 1, kMostWidth);
  sizes.positions = either(config, {"max_position_embeddings", "n_positions"}).integer_or(1024, 1, kMostTokens);
  sizes.gated_mlp = false;
  sizes.layer_norm = sizes.qkv_bias = sizes.output_bias = sizes.mlp_bias = true;
  sizes.activation = name_or(config["activation_function"], "gelu_new");
  sizes.norm_epsilon = config["layer_norm_epsilon"].number_or(1e-5);
  sizes.attention_dropout = probability(config["attn_pdrop"], 0.1);
  sizes.residual_dropout = probability(config["resid_pdrop"], 0.1);
  return sizes;
}

void read_attention(const std::string& type, const Field& config, Transformer& sizes) {
  const Field heads = config["num_attention_heads"];
  sizes.heads = heads.integer(1, kMostHeads);
  const bool biased = type != "mistral" && type != "mixtral" && config["attention_bias"].flag_or(false);
  sizes.qkv_bias = biased || type == "qwen2";
  sizes.output_bias = biased && type != "qwen2";
  sizes.query_key_norm = type.starts_with("qwen3");
  sizes.attention_dropout = probability(config["attention_dropout"], 0);
  if (type == "deepseek_v3") {
    sizes.latent = LatentAttention{.query_rank = config["q_lora_rank"].integer_or(0, 0, kMostWidth),
                                   .key_value_rank = config["kv_lora_rank"].integer(1, kMostWidth),
                                   .rope_dim = config["qk_rope_head_dim"].integer(0, kMostHeads)};
    sizes.key_value_heads = sizes.heads;
    sizes.head_dim = config["qk_nope_head_dim"].integer(1, kMostHeads) + sizes.latent->rope_dim;
    sizes.value_dim = config["v_head_dim"].integer(1, kMostHeads);
    return;
  }
  sizes.key_value_heads = config["num_key_value_heads"].integer_or(sizes.heads, 1, kMostHeads);
  if (sizes.heads % sizes.key_value_heads != 0) {
    heads.fail("{} is not a multiple of num_key_value_heads, which is {}", sizes.heads, sizes.key_value_heads);
  }
  sizes.head_dim = config["head_dim"] ? config["head_dim"].integer(1, kMostHeads) : even_head_dim(sizes, heads);
  sizes.value_dim = sizes.head_dim;
}

/// Every family but GPT-2 is Llama with options.
Transformer read_llama(const std::string& type, const Field& config) {
  Transformer sizes;
  sizes.blocks = config["num_hidden_layers"].integer(1, kMostLayers);
  sizes.hidden = config["hidden_size"].integer(1, kMostWidth);
  sizes.intermediate = config["intermediate_size"].integer_or(0, 1, kMostWidth);
  sizes.positions = config["max_position_embeddings"].integer_or(0, 1, kMostTokens);
  sizes.mlp_bias = type == "llama" && config["mlp_bias"].flag_or(false);
  sizes.activation = name_or(config["hidden_act"], sizes.activation);
  sizes.norm_epsilon = config["rms_norm_eps"].number_or(sizes.norm_epsilon);
  sizes.rope = read_rope(config);
  sizes.experts = read_experts(type, config);
  read_attention(type, config, sizes);
  return sizes;
}

void mark_routed_blocks(const std::string& type, const Field& config, std::vector<BlockTraits>& blocks) {
  const std::int64_t first = type == "deepseek_v3" ? config["first_k_dense_replace"].integer_or(0) : 0;
  const std::int64_t step = type == "qwen3_moe" ? config["decoder_sparse_step"].integer_or(1, 1) : 1;
  for (std::int64_t i = first; i < std::ssize(blocks); ++i) blocks[i].routed = (i + 1) % step == 0;
  for (const Field& dense : config["mlp_only_layers"].items()) {
    if (dense.integer() < std::ssize(blocks)) blocks[dense.integer()].routed = false;
  }
}

void mark_windows(const std::string& type, const Field& config, std::vector<BlockTraits>& blocks) {
  const bool slides = type == "mistral" || type == "mixtral" ||
                      (type.starts_with("qwen") && config["use_sliding_window"].flag_or(false));
  if (!slides) return;
  const std::int64_t window = config["sliding_window"].integer_or(0);
  const std::int64_t first = type == "qwen2" || type == "qwen3" ? config["max_window_layers"].integer_or(0) : 0;
  const std::vector<Field> listed = config["layer_types"].items();
  for (std::int64_t i = 0; i < std::ssize(blocks); ++i) {
    if (i < std::ssize(listed) ? name_or(listed[i], "") == "sliding_attention" : i >= first) blocks[i].window = window;
  }
}

void check_size(const Network& network, const Field& config) {
  double total = 0;
  for (const Layer& layer : network.layers) total += static_cast<double>(layer.parameter_count());
  if (total > kMostParameters) config.fail("{:.3g} parameters are too many; the limit is {:g}", total, kMostParameters);
}

}  // namespace

const std::vector<std::string>& config_keys() {
  static const std::vector<std::string> kKeys = [] {
    const auto words = split(
        "model_type vocab_size num_hidden_layers hidden_size intermediate_size num_attention_heads num_key_value_heads "
        "head_dim max_position_embeddings tie_word_embeddings hidden_act rms_norm_eps initializer_range attention_bias "
        "attention_dropout mlp_bias rope_theta rope_scaling rope_parameters sliding_window use_sliding_window "
        "max_window_layers layer_types n_layer n_embd n_head n_inner n_positions activation_function "
        "layer_norm_epsilon attn_pdrop resid_pdrop num_experts num_local_experts n_routed_experts n_shared_experts "
        "num_experts_per_tok moe_intermediate_size norm_topk_prob scoring_func routed_scaling_factor "
        "first_k_dense_replace decoder_sparse_step mlp_only_layers q_lora_rank kv_lora_rank qk_nope_head_dim "
        "qk_rope_head_dim v_head_dim",
        ' ');
    return std::vector<std::string>(words.begin(), words.end());
  }();
  return kKeys;
}

Network read_config(Value config, const std::string& key) {
  const Family& family = find_family(Field(config, key)["model_type"]);
  const Value defaults = parse_json(family.defaults, {});
  for (const std::string& name : defaults.keys()) {
    if (!config.contains(name)) config.set(name, defaults[name]);
  }
  const Field field(config, key);
  Transformer sizes = family.type == "gpt2" ? read_gpt2(field) : read_llama(family.type, field);
  sizes.vocabulary = field["vocab_size"].integer(1, kMostTokens);
  sizes.tied = field["tie_word_embeddings"].flag_or(false);
  sizes.initializer_range = field["initializer_range"].number_or(sizes.initializer_range);

  std::vector<BlockTraits> blocks(sizes.blocks);
  if (sizes.experts) mark_routed_blocks(family.type, field, blocks);
  mark_windows(family.type, field, blocks);
  const bool all_routed = std::all_of(blocks.begin(), blocks.end(), [](const auto& block) { return block.routed; });
  if (!all_routed && sizes.intermediate == 0) field["intermediate_size"].fail("missing; give the width of a dense MLP");

  Network network{.name = family.type, .type = family.type, .transformer = sizes};
  network.layers = transformer_layers(family.type, sizes, blocks);
  check_size(network, field);
  network.config = std::move(config);
  return network;
}

}  // namespace meshwright
