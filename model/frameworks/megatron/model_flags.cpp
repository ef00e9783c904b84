#include "model/frameworks/megatron/model_flags.h"

#include <algorithm>
#include <functional>

#include "model/base/text.h"
#include "model/frameworks/megatron/families.h"
#include "model/nn/network.h"

namespace meshwright::exchange {
namespace {

constexpr std::size_t kMostUnrolled = 1 << 20;
constexpr std::int64_t kMostSize = 1 << 28;

/// A flag, and the value at which it does nothing. Logs print every flag.
struct Neutral {
  const char* flag;
  const char* value = nullptr;
};

/// These build parts that we do not model.
constexpr Neutral kUnmodelled[] = {{"--decoder-num-layers"},
                                   {"--enable-mhc-connections"},
                                   {"--heterogeneous-layers-config-path"},
                                   {"--heterogeneous-layers-config-encoded-json"},
                                   {"--mtp-use-repeated-layer"},
                                   {"--mtp-hybrid-override-pattern"},
                                   {"--retro-add-retriever"},
                                   {"--num-experts-switch", "1"},
                                   {"--mlp-type", "standard"},
                                   {"--parallel-attn"},
                                   {"--parallel-layernorm"},
                                   {"--use-post-ln"},
                                   {"--yaml-cfg"}};
/// So do these, unless a pattern lists the layers.
constexpr Neutral kHybrid[] = {
    {"--is-hybrid-model"}, {"--hybrid-attention-ratio", "0"}, {"--hybrid-mlp-ratio", "0"}, {"--spec", "local"}};

/// These change what the network computes, and its sizes and costs next to nothing.
constexpr Neutral kOnlyArithmetic[] = {{"--apply-layernorm-1p"},
                                       {"--apply-residual-connection-post-layernorm"},
                                       {"--apply-query-key-layer-scaling"},
                                       {"--embed-layernorm"},
                                       {"--rotary-interleaved"},
                                       {"--rotary-percent", "1"},
                                       {"--rotary-seq-len-interpolation-factor"},
                                       {"--glu-linear-offset", "0"},
                                       {"--activation-func-clamp-value"},
                                       {"--moe-apply-probs-on-input"},
                                       {"--use-mup"},
                                       {"--use-alibi"}};

bool is_set(Settings& flags, const Neutral& neutral) {
  const Field field = flags[neutral.flag];
  if (!field || neutral.value == nullptr) return bool(field);
  const std::optional<double> number = parse_number(field.text());
  return number ? number != parse_number(neutral.value) : field.text() != neutral.value;
}

void check_other_flags(Settings& flags, std::vector<std::string>& notes) {
  const auto refuse = [&](const char* flag) {
    flags[flag].fail("it changes the network in a way that we do not read from flags; give model=config.json");
  };
  for (const Neutral& neutral : kUnmodelled) {
    if (is_set(flags, neutral)) refuse(neutral.flag);
  }
  const std::string spec = flags["--spec"].text_or("local");
  const bool stack = spec == "local" || spec.ends_with("hybrid_stack_spec") || spec.ends_with("mamba_stack_spec");
  for (const Neutral& neutral : kHybrid) {
    if (is_set(flags, neutral) && (!stack || hybrid_pattern(flags).empty())) refuse(stack ? neutral.flag : "--spec");
  }
  std::vector<std::string> found;
  for (const Neutral& neutral : kOnlyArithmetic) {
    if (is_set(flags, neutral)) found.emplace_back(neutral.flag);
  }
  if (flags.is("--softmax-type", "off-by-one")) found.emplace_back("--softmax-type");
  if (flags.mentions("--position-embedding-type") && flags["--position-embedding-type"].text() == "alibi")
    found.emplace_back("ALiBi");
  if (!found.empty()) {
    notes.push_back(fmt::format("The network is taken without {}: that changes its arithmetic, and not its cost.",
                                join(found, ", ")));
  }
}

std::int64_t read_vocabulary(Settings& flags, bool gpt2, std::vector<std::string>& notes) {
  const Field padded = flags["--padded-vocab-size"], given = flags["--vocab-size"];
  if (given || padded) return (given ? given : padded).integer(1, kMostSize);
  const std::int64_t usual = gpt2 ? 50'257 : 32'000;
  notes.push_back(
      fmt::format("The tokenizer sets the vocabulary, which is taken to be {}; model.vocab_size=N sets it.", usual));
  return usual;
}

bool ends_period(std::int64_t layer, std::int64_t period) { return (layer + 1) % period == 0; }

void read_activation(Settings& flags, Value& model) {
  const Field glu = flags["--glu-activation"];  // BigScience's
  const bool swiglu = flags.has("--swiglu") || (glu && glu.text() == "swiglu"), quick = flags.has("--quick-geglu");
  const bool gated = swiglu || quick || glu;
  flags.has("--openai-gelu");
  const std::int64_t hidden = model["hidden_size"].integer();
  const std::int64_t usual = swiglu && !glu ? 8 * hidden / 3 / 64 * 64 : 4 * hidden;
  model.merge(Value::map({{"hidden_act", swiglu                        ? "silu"
                                         : quick                       ? "quick_gelu"
                                         : flags.has("--squared-relu") ? "relu2"
                                                                       : "gelu"},
                          {"gated_linear_unit", gated},
                          {"intermediate_size", flags["--ffn-hidden-size"].integer_or(usual, 1)}}));
}

void read_window(Settings& flags, Value& model) {
  const Field window = flags["--window-size"];
  if (!window) return;
  const std::string text = window.text();
  const std::optional<std::int64_t> before =
      parse_integer(split(text.substr(text.starts_with('(') ? 1 : 0), ',').front());
  if (!before || *before < 0 || *before > kMostSize) window.fail("expected two numbers, such as 4095,0");
  model.set("sliding_window", *before + 1);
  const Field skipped = flags["--window-attn-skip-freq"];
  if (!skipped) return;
  Value types = Value::list();
  for (const char mark : read_marks(skipped, model["num_hidden_layers"].integer(), std::not_fn(ends_period)))
    types.push(mark == '1' ? "sliding_attention" : "full_attention");
  model.set("layer_types", types);
}

void read_attention(Settings& flags, Value& model) {
  const bool norms = flags.has("--qk-layernorm");
  model.set("attention_dropout", flags["--attention-dropout"].number_or(0.1));
  if (flags.has("--multi-latent-attention")) {
    flags.has("--kv-channels");  // the sizes below replace it
    return model.merge(Value::map({{"q_lora_rank", flags["--q-lora-rank"].integer_or(0)},
                                   {"kv_lora_rank", flags["--kv-lora-rank"].integer_or(32)},
                                   {"qk_nope_head_dim", flags["--qk-head-dim"].integer_or(128)},
                                   {"qk_rope_head_dim", flags["--qk-pos-emb-head-dim"].integer_or(64)},
                                   {"v_head_dim", flags["--v-head-dim"].integer_or(128)}}));
  }
  const std::int64_t heads = model["num_attention_heads"].integer();
  const std::int64_t groups =
      flags.has("--group-query-attention") ? flags["--num-query-groups"].integer_or(1, 1) : heads;
  model.merge(Value::map({{"num_key_value_heads", flags["--num-key-value-heads"].integer_or(groups, 1)},
                          {"head_dim", flags["--kv-channels"].integer_or(model["hidden_size"].integer() / heads, 1)}}));
  flags.is("--softmax-type", "vanilla");
  for (const auto& [key, on] : {std::pair{"qk_layernorm", norms},
                                {"qk_l2_norm", flags.has("--qk-l2-norm")},
                                {"add_qkv_bias", flags.has("--add-qkv-bias")},
                                {"attention_output_gate", flags.has("--attention-output-gate")},
                                {"attention_sinks", flags.is("--softmax-type", "learnable")}}) {
    if (on) model.set(key, true);
  }
  read_window(flags, model);
}

void read_scaling(Settings& flags, bool yarn, Value& model) {
  if (flags.has("--use-rope-scaling")) {
    model.set("rope_scaling", Value::map({{"rope_type", "llama3"},
                                          {"factor", flags["--rope-scaling-factor"].number_or(8)},
                                          {"original_max_position_embeddings", 8192}}));
  }
  if (!yarn) return;
  model.set("rope_scaling", Value::map({{"rope_type", "yarn"},
                                        {"factor", flags["--rotary-scaling-factor"].number_or(1)},
                                        {"original_max_position_embeddings",
                                         flags["--yarn-original-max-position-embeddings"].integer_or(4096, 1)},
                                        {"beta_fast", flags["--yarn-beta-fast"].number_or(32)},
                                        {"beta_slow", flags["--yarn-beta-slow"].number_or(1)},
                                        {"truncate", !flags.has("--no-yarn-correction-range-round-to-int")},
                                        {"mscale", flags["--mscale"].number_or(1)},
                                        {"mscale_all_dim", flags["--mscale-all-dim"].number_or(0)}}));
}

void read_positions(Settings& flags, Value& model) {
  const Field type = flags["--position-embedding-type"];
  const std::vector<std::string> names = {"learned_absolute", "absolute", "none", "alibi", "rope",
                                          "rotary",           "mrope",    "yarn"};
  const std::size_t given = type ? type.choice(names) : 0;
  const bool latent = model.contains("kv_lora_rank");
  const bool rotary = flags.has("--use-rotary-position-embeddings") || given >= 4 || latent;
  const bool none = flags.has("--no-position-embedding") || given >= 2 || flags.mentions("--use-alibi");
  model.set("position_embedding_type", rotary ? "rope" : none ? "none" : "learned_absolute");
  if (const Field positions = flags["--max-position-embeddings"]) {
    model.set("max_position_embeddings", positions.integer(1));
  } else if (!rotary && !none) {
    model.set("max_position_embeddings", std::max<std::int64_t>(1024, flags["--seq-length"].integer_or(0)));
  }
  if (!rotary) return;
  model.set("rope_theta", flags["--rotary-base"].number_or(flags["--rope-theta"].number_or(10'000)));
  read_scaling(flags, latent ? flags["--rope-type"].text_or("yarn") == "yarn" : names[given] == "yarn", model);
  if (const Field plain = flags["--no-rope-freq"]) {
    Value& rotated = model.set("no_rope_layers", Value::list());
    for (const char mark : read_marks(plain, model["num_hidden_layers"].integer(), ends_period))
      rotated.push(mark == '1' ? 0 : 1);
  }
}

void read_router(Settings& flags, Value& model) {
  const Field scores = flags["--moe-router-score-function"];
  const bool sigmoid = scores && scores.choice({"softmax", "sigmoid"}) == 1;
  const bool after = !flags.has("--moe-router-pre-softmax");
  model.merge(
      Value::map({{"num_experts_per_tok", flags["--moe-router-topk"].integer_or(flags["--topk"].integer_or(2, 1), 1)},
                  {"norm_topk_prob", after || sigmoid},
                  {"scoring_func", sigmoid ? "sigmoid" : "softmax"},
                  {"expert_bias", flags.has("--moe-router-enable-expert-bias")},
                  {"routed_scaling_factor", flags["--moe-router-topk-scaling-factor"].number_or(1)},
                  {"n_group", flags["--moe-router-num-groups"].integer_or(1, 1)},
                  {"topk_group", flags["--moe-router-group-topk"].integer_or(1, 1)}}));
  flags.has("--moe-router-load-balancing-type");
  const std::string weights = flags["--moe-aux-loss-coeff"].text_or("0");
  model.set("router_aux_loss_coef", std::max(0.0, parse_number(split(weights, ' ').front()).value_or(0)));
}

void read_experts(Settings& flags, Value& model) {
  const std::int64_t count = flags["--num-experts"].integer_or(0), layers = model["num_hidden_layers"].integer();
  if (count == 0 || (count == 1 && flags.mentions("--deepspeed"))) return;
  model.merge(Value::map(
      {{"num_experts", count},
       {"moe_intermediate_size", flags["--moe-ffn-hidden-size"].integer_or(model["intermediate_size"].integer(), 1)}}));
  read_router(flags, model);
  for (const auto& [flag, key] : {std::pair{"--moe-shared-expert-intermediate-size", "shared_expert_intermediate_size"},
                                  {"--moe-latent-size", "moe_latent_size"}}) {
    if (const Field size = flags[flag]) model.set(key, size.integer(0, kMostSize));
  }
  if (flags.has("--moe-shared-expert-gate")) model.set("shared_expert_gate", true);
  std::string marks(layers, '1');
  if (const Field frequency = flags["--moe-layer-freq"])
    marks = read_marks(frequency, layers, [](std::int64_t i, std::int64_t period) { return i % period == 0; });
  if (const Field interval = flags["--expert-interval"]) marks = read_marks(interval, layers, ends_period);
  Value dense = Value::list();
  for (std::int64_t i = 0; i < layers; ++i) {
    if (marks[i] == '0') dense.push(i);
  }
  if (dense.size() > 0) model.set("mlp_only_layers", dense);
}

}  // namespace

std::string unrolled(const Field& field) {
  const std::string text = field.text();
  std::string done;
  std::vector<std::size_t> opened;
  std::size_t last = 0;  // where the last letter or bracketed run starts
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '[' || letter == '(') {
      opened.push_back(done.size());
    } else if (letter == ']' || letter == ')') {
      if (opened.empty()) field.fail("a {} closes nothing", letter);
      last = opened.back();
      opened.pop_back();
    } else if (letter != '*') {
      last = done.size();
      done += letter;
    } else {
      const std::size_t end = std::min(text.find_first_not_of("0123456789", i + 1), text.size());
      const std::optional<std::int64_t> times = parse_integer(std::string_view(text).substr(i + 1, end - i - 1));
      const std::string run = done.substr(last);
      if (!times || *times > kMostLayers || done.size() + run.size() * *times > kMostUnrolled)
        field.fail("expected a count of at most {} after *", kMostLayers);
      done.resize(last);
      for (std::int64_t k = 0; k < *times; ++k) done += run;
      i = end - 1;
    }
  }
  return done;
}

std::string read_marks(const Field& field, std::int64_t layers, const MarkRule& rule) {
  std::string marks;
  if (parse_integer(field.text()) && layers > 0) {
    for (std::int64_t i = 0; i < layers; ++i) marks += rule(i, field.integer(1)) ? '1' : '0';
    return marks;
  }
  marks = unrolled(field);
  std::erase_if(marks, [](char letter) { return letter != '0' && letter != '1'; });
  if (std::ssize(marks) != layers) field.fail("lists {} layers, and there are {}", marks.size(), layers);
  return marks;
}

std::string hybrid_pattern(Settings& flags) {
  const Field older = flags["--hybrid-override-pattern"], pattern = flags["--hybrid-layer-pattern"];
  const Field& given = pattern ? pattern : older;
  if (given && (given.text().empty() || given.text().find_first_not_of("M*-E|") != std::string::npos))
    given.fail("we read the layers M, *, - and E, and | between stages; for others give model=config.json");
  return given.text_or("");
}

Value read_megatron_model(Settings& flags, std::vector<std::string>& notes) {
  check_other_flags(flags, notes);
  const Field norm = flags["--normalization"];
  const Field layers = flags.mentions("--num-layers") || !flags.mentions("--encoder-num-layers")
                           ? flags["--num-layers"]
                           : flags["--encoder-num-layers"];
  std::string pattern = hybrid_pattern(flags);
  std::erase(pattern, '|');
  const std::int64_t blocks = pattern.empty() ? layers.integer(1, kMostLayers) : std::ssize(pattern);
  if (layers.integer_or(blocks) != blocks) layers.fail("the pattern lists {} layers", blocks);
  Value model =
      Value::map({{"model_type", "megatron_gpt"},
                  {"num_hidden_layers", blocks},
                  {"hidden_size", flags["--hidden-size"].integer(1, kMostSize)},
                  {"num_attention_heads", flags["--num-attention-heads"].integer(1, kMostSize)},
                  {"tie_word_embeddings", !flags.has("--untie-embeddings-and-output-weights")},
                  {"initializer_range", flags["--init-method-std"].number_or(0.02)},
                  {"normalization", norm && norm.choice({"LayerNorm", "RMSNorm"}) == 1 ? "RMSNorm" : "LayerNorm"},
                  {"rms_norm_eps", flags["--norm-epsilon"].number_or(flags["--layernorm-epsilon"].number_or(1e-5))},
                  {"add_bias_linear", !flags.has("--disable-bias-linear")}});
  read_activation(flags, model);
  const bool gated = model["gated_linear_unit"].flag();
  model.set("vocab_size", read_vocabulary(flags, !gated, notes));
  // The default would keep most scripts out of Llama's family, and Megatron Core's profile charges nothing for it.
  model.set("hidden_dropout", flags["--hidden-dropout"].number_or(gated ? 0 : 0.1));
  read_attention(flags, model);
  read_positions(flags, model);
  read_experts(flags, model);
  return pattern.empty() ? in_family(std::move(model), flags) : as_hybrid(model, pattern, flags);
}

}  // namespace meshwright::exchange
