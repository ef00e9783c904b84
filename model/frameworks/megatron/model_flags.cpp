#include "model/frameworks/megatron/model_flags.h"

#include <algorithm>
#include <cctype>

#include "model/base/text.h"
#include "model/nn/network.h"

namespace meshwright::exchange {
namespace {

constexpr std::size_t kMostUnrolled = 1 << 20;
constexpr std::int64_t kMostSize = 1 << 28;

std::int64_t read_vocabulary(Settings& flags, bool gpt2, std::vector<std::string>& notes) {
  const Field padded = flags["--padded-vocab-size"], given = flags["--vocab-size"];
  if (given || padded) return (given ? given : padded).integer(1, kMostSize);
  const std::int64_t usual = gpt2 ? 50'257 : 32'000;
  notes.push_back(
      fmt::format("The tokenizer sets the vocabulary, which is taken to be {}; model.vocab_size=N sets it.", usual));
  return usual;
}

/// The blocks without experts. The flag is a period, or a list with a 1 for each block that has them.
Value dense_blocks(const Field& frequency, std::int64_t layers) {
  Value dense = Value::list();
  std::string marks;
  if (!frequency || parse_integer(frequency.text())) {
    for (std::int64_t i = 0; i < layers; ++i) marks += i % frequency.integer_or(1, 1) == 0 ? '1' : '0';
  } else {
    marks = unrolled(frequency);
    std::erase_if(marks, [](char letter) { return letter != '0' && letter != '1'; });
    if (std::ssize(marks) != layers) frequency.fail("lists {} layers, and there are {}", marks.size(), layers);
  }
  for (std::int64_t i = 0; i < layers; ++i) {
    if (marks[i] == '0') dense.push(i);
  }
  return dense;
}

void read_latent_attention(Settings& flags, Value& model) {
  model.merge(Value::map({{"model_type", "deepseek_v3"},
                          {"q_lora_rank", flags["--q-lora-rank"].integer_or(0)},
                          {"kv_lora_rank", flags["--kv-lora-rank"].integer_or(32)},
                          {"qk_nope_head_dim", flags["--qk-head-dim"].integer_or(128)},
                          {"qk_rope_head_dim", flags["--qk-pos-emb-head-dim"].integer_or(64)},
                          {"v_head_dim", flags["--v-head-dim"].integer_or(128)},
                          {"first_k_dense_replace", 0},
                          {"scoring_func", flags["--moe-router-score-function"].text_or("softmax")},
                          {"routed_scaling_factor", flags["--moe-router-topk-scaling-factor"].number_or(1)}}));
  const std::int64_t shared = flags["--moe-shared-expert-intermediate-size"].integer_or(0);
  model.set("n_shared_experts", shared / model["moe_intermediate_size"].integer());
}

void read_experts(Settings& flags, Value& model) {
  const std::int64_t dense_width = model["intermediate_size"].integer();
  const std::int64_t width = flags["--moe-ffn-hidden-size"].integer_or(dense_width, 1);
  model.merge(Value::map({{"num_experts", flags["--num-experts"].integer(1)},
                          {"num_experts_per_tok", flags["--moe-router-topk"].integer_or(2, 1)},
                          {"moe_intermediate_size", width},
                          {"norm_topk_prob", !flags.has("--moe-router-pre-softmax")}}));
  const Value dense = dense_blocks(flags["--moe-layer-freq"], model["num_hidden_layers"].integer());
  if (dense.size() > 0) model.set("mlp_only_layers", dense);
  flags.has("--moe-grouped-gemm");
  flags.is("--moe-token-dispatcher-type", "alltoall");
  if (flags.has("--multi-latent-attention")) return read_latent_attention(flags, model);
  // Mixtral's experts are as wide as its dense layers.
  const bool mixtral = model["model_type"].text() != "qwen3" && (width == dense_width || dense.size() == 0);
  model.set("model_type", mixtral ? "mixtral" : "qwen3_moe");
  if (!mixtral) return;
  model.set("intermediate_size", width);
  model.erase("moe_intermediate_size");
}

void read_llama_family(Settings& flags, Value& model) {
  const std::int64_t hidden = model["hidden_size"].integer(), heads = model["num_attention_heads"].integer();
  const bool biased = !flags.has("--disable-bias-linear"), qkv_bias = flags.has("--add-qkv-bias");
  const bool grouped = flags.has("--group-query-attention");
  const std::string_view type = flags.has("--qk-layernorm")       ? "qwen3"
                                : qkv_bias && !biased             ? "qwen2"
                                : flags.mentions("--window-size") ? "mistral"
                                                                  : "llama";
  model.merge(Value::map({{"model_type", type},
                          {"intermediate_size", flags["--ffn-hidden-size"].integer_or(8 * hidden / 3 / 64 * 64, 1)},
                          {"num_key_value_heads", grouped ? flags["--num-query-groups"].integer_or(1, 1) : heads},
                          {"head_dim", flags["--kv-channels"].integer_or(hidden / heads, 1)},
                          {"rms_norm_eps", flags["--norm-epsilon"].number_or(1e-5)},
                          {"rope_theta", flags["--rotary-base"].number_or(10'000)},
                          {"attention_dropout", flags["--attention-dropout"].number_or(0.1)}}));
  if (biased) model.merge(Value::map({{"attention_bias", true}, {"mlp_bias", true}}));
  if (flags.has("--use-rope-scaling")) {
    model.set("rope_scaling", Value::map({{"rope_type", "llama3"},
                                          {"factor", flags["--rope-scaling-factor"].number_or(8)},
                                          {"original_max_position_embeddings", 8192}}));
  }
  if (type == "mistral") {
    const Field window = flags["--window-size"];
    const std::string text = window.text();
    const std::optional<std::int64_t> before =
        parse_integer(split(text.substr(text.starts_with('(') ? 1 : 0), ',').front());
    if (!before || *before < 0 || *before > kMostSize) window.fail("expected two numbers, such as 4095,0");
    model.set("sliding_window", *before + 1);
  }
  flags.is("--normalization", "RMSNorm");
  flags.is("--position-embedding-type", "rope");
  for (const std::string_view none : {"0", "0.0"}) flags.is("--hidden-dropout", none);
  flags.has("--use-rotary-position-embeddings");
  if (flags.mentions("--num-experts")) read_experts(flags, model);
}

void read_gpt2_family(Settings& flags, Value& model) {
  for (const std::string name : {"--num-experts", "--group-query-attention"}) {
    if (flags.mentions(name))
      flags[name].fail("without --swiglu, the one family that we model is GPT-2, which lacks this");
  }
  model.merge(
      Value::map({{"model_type", "gpt2"},
                  {"intermediate_size", flags["--ffn-hidden-size"].integer_or(4 * model["hidden_size"].integer(), 1)},
                  {"layer_norm_epsilon", flags["--norm-epsilon"].number_or(1e-5)},
                  {"attn_pdrop", flags["--attention-dropout"].number_or(0.1)},
                  {"resid_pdrop", flags["--hidden-dropout"].number_or(0.1)}}));
  flags.is("--kv-channels", std::to_string(model["hidden_size"].integer() / model["num_attention_heads"].integer()));
  flags.is("--normalization", "LayerNorm");
  flags.is("--position-embedding-type", "learned_absolute");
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

Value read_megatron_model(Settings& flags, std::vector<std::string>& notes) {
  const bool gated = flags.has("--swiglu");
  Value model = Value::map({{"model_type", ""},
                            {"num_hidden_layers", flags["--num-layers"].integer(1, kMostLayers)},
                            {"hidden_size", flags["--hidden-size"].integer(1, kMostSize)},
                            {"num_attention_heads", flags["--num-attention-heads"].integer(1, kMostSize)},
                            {"vocab_size", read_vocabulary(flags, !gated, notes)},
                            {"tie_word_embeddings", !flags.has("--untie-embeddings-and-output-weights")},
                            {"initializer_range", flags["--init-method-std"].number_or(0.02)}});
  if (const Field positions = flags["--max-position-embeddings"])
    model.set("max_position_embeddings", positions.integer(1));
  if (flags.mentions("--multi-latent-attention") && !flags.mentions("--num-experts"))
    flags["--multi-latent-attention"].fail("we model it only with experts, as in DeepSeek-V3");
  gated ? read_llama_family(flags, model) : read_gpt2_family(flags, model);
  return model;
}

}  // namespace meshwright::exchange
