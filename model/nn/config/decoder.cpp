#include "model/nn/config/decoder.h"

#include <algorithm>

#include "model/base/text.h"
#include "model/nn/modules/embedding.h"
#include "model/nn/modules/head.h"

namespace meshwright::nn {
namespace {

using Kind = Layer::Kind;

constexpr std::int64_t kMostPredictions = 16;

Layer token_layer(std::string name, Kind kind, std::int64_t width, std::shared_ptr<const LayerBody> body) {
  return {.name = std::move(name),
          .kind = kind,
          .body = std::move(body),
          .output = {{Extent::Of::kMicro}, {Extent::Of::kSeq}, {.times = width}}};
}

void read_scaling(const Field& given, Rope& rope) {
  rope.scaling = word_of(given["rope_type"] ? given["rope_type"] : given["type"], rope.scaling);
  if (rope.scaling == "mrope") rope.scaling = "default";  // text has one position, whatever an image has
  if (given["factor"]) rope.factor = given["factor"].number(1e-3);
  rope.original_positions = given["original_max_position_embeddings"].integer_or(0, 1, kMostTokens);
  for (const auto& [key, number] : {std::pair{"low_freq_factor", &rope.low_frequency_factor},
                                    {"high_freq_factor", &rope.high_frequency_factor},
                                    {"beta_fast", &rope.beta_fast},
                                    {"beta_slow", &rope.beta_slow},
                                    {"mscale", &rope.mscale},
                                    {"mscale_all_dim", &rope.mscale_all_dim}})
    *number = given[key].number_or(*number);
  rope.truncate = given["truncate"].flag_or(true);
  if (given["attention_factor"]) rope.attention_factor = given["attention_factor"].number();
}

}  // namespace

Layer token_layer(std::string name, Kind kind, std::int64_t width, ModulePtr module) {
  return token_layer(std::move(name), kind, width, std::make_shared<const LayerBody>(std::move(module)));
}

Decoder::Decoder(Config& its_config)
    : Decoder(its_config, its_config.width("hidden_size"), its_config["num_hidden_layers"].integer(1, kMostLayers)) {
  use_rms_norm();
  use_activation("hidden_act");
}

Decoder::Decoder(Config& its_config, std::int64_t its_hidden, std::int64_t its_blocks)
    : config(its_config), hidden(its_hidden), blocks(its_blocks) {}

void Decoder::use_rms_norm(std::string_view epsilon_key) { norms = {config[epsilon_key].number_or(1e-6)}; }

void Decoder::use_layer_norm(std::string_view epsilon_key, bool bias) {
  norms = {.epsilon = config[epsilon_key].number_or(1e-5), .centred = true, .bias = bias};
}

void Decoder::use_activation(std::string_view key, bool gated) {
  activation = Activation(word_of(config[key], "silu"), gated);
}

Attention::Config Decoder::attention_sizes(const Field& heads, const Field& key_value_heads, const Field& head_dim) {
  Attention::Config sizes{.hidden = hidden, .heads = heads.integer(1, kMostHeads), .rotary = false, .norm = norms};
  sizes.key_value_heads = key_value_heads.integer_or(sizes.heads, 1, kMostHeads);
  if (sizes.heads % sizes.key_value_heads != 0)
    heads.fail("{} is not a multiple of num_key_value_heads, which is {}", sizes.heads, sizes.key_value_heads);
  if (!head_dim && hidden % sizes.heads != 0)
    heads.fail("{} heads do not divide the hidden size {}", sizes.heads, hidden);
  sizes.head_dim = head_dim.integer_or(hidden / sizes.heads, 1, kMostHeads);
  return sizes;
}

Attention::Config Decoder::attention() {
  const Field heads = config["num_attention_heads"], head_dim = config["head_dim"];
  Field groups = config["num_key_value_heads"];
  // A default that was meant for the family's own size cannot be used.
  if (!config.gives("num_key_value_heads") && groups && heads.integer(1) % groups.integer(1) != 0) {
    groups = heads;
    config.settle("num_key_value_heads", heads.integer());
  }
  Attention::Config read = attention_sizes(heads, groups, head_dim);
  read.rotary = true;
  read.dropout = config.probability("attention_dropout");
  read_rope(read.head_dim);
  return read;
}

void Decoder::read_rope(std::int64_t head_dim) {
  const Field stated = config["rope_parameters"], scaling = config["rope_scaling"], theta = config["rope_theta"];
  // Where each kind of layer has its own, they cost the same.
  const Field parameters = stated["full_attention"] ? stated["full_attention"] : stated;
  rope = Rope{.width = head_dim, .positions = config["max_position_embeddings"].integer_or(0, 1, kMostTokens)};
  const Field base = parameters["rope_theta"] && !config.is_typed("rope_theta") ? parameters["rope_theta"] : theta;
  if (base) rope->theta = base.number(1);
  if (base && parameters["rope_theta"] && config.is_typed("rope_theta"))
    config.settle("rope_parameters", Value::map({{"rope_theta", rope->theta}}));
  read_scaling(config.gives("rope_scaling") && scaling ? scaling : parameters ? parameters : scaling, *rope);
}

Moe::Config Decoder::experts(std::string_view width_key) {
  Moe::Config read{.expert = mlp(width_key), .hidden = hidden};
  read.expert.name = "mlp.experts";
  Routing& routing = read.routing;
  routing.experts = config.either({"num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts"})
                        .integer(1, kMostExperts);
  const Field per_token = config.either({"num_experts_per_tok", "experts_per_token", "moe_k", "top_k_experts"});
  routing.per_token = per_token.integer(1);
  if (routing.per_token > routing.experts)
    per_token.fail("a token cannot visit {} of {} experts", routing.per_token, routing.experts);
  routing.normalize = config["norm_topk_prob"].flag_or(true);
  routing.auxiliary_coefficient = config.either({"router_aux_loss_coef", "aux_loss_alpha"}).number_or(0);
  config.accept({"router_jitter_noise", "seq_aux"});
  return read;
}

Block Decoder::block(ModulePtr mixer, ModulePtr feed_forward) const {
  return {{norm("input_layernorm"), std::move(mixer)}, {norm("post_attention_layernorm"), std::move(feed_forward)}};
}

Block Decoder::block(const Attention::Config& mixer, const Mlp::Config& feed_forward) const {
  return block(share(Attention(mixer)), share(Mlp(feed_forward)));
}

Block Decoder::block(const Attention::Config& mixer, const Moe::Config& feed_forward) const {
  return block(share(Attention(mixer)), share(Moe(feed_forward)));
}

PerBlock Decoder::each(const std::function<std::int64_t(std::int64_t)>& rule) const {
  PerBlock all(blocks);
  for (std::int64_t i = 0; i < blocks; ++i) all[i] = rule(i);
  return all;
}

PerBlock Decoder::listed(std::string_view key, std::string_view word, std::string_view otherwise,
                         const std::function<bool(std::int64_t)>& rule) {
  const std::vector<Field> words = config[key].items();
  const auto strange = std::ranges::find_if(
      words, [&](const Field& given) { return word_of(given) != word && word_of(given) != otherwise; });
  if (strange != words.end())
    config.note(fmt::format("{} has '{}', which counts as {}; the other choice is {}.", key, printable(strange->text()),
                            otherwise, word));
  if (!words.empty() && std::ssize(words) < blocks)
    config.note(fmt::format("{} covers {} of the {} layers, and the rest follow the family's pattern.", key,
                            words.size(), blocks));
  return each([&](std::int64_t i) { return i < std::ssize(words) ? word_of(words[i]) == word : rule(i); });
}

PerBlock Decoder::windows(const std::function<bool(std::int64_t)>& rule) {
  const std::int64_t window = config.count("sliding_window");
  PerBlock all = listed("layer_types", "sliding_attention", "full_attention", rule);
  for (std::int64_t& slides : all) slides *= window;
  return all;
}

PerBlock Decoder::routed(const std::function<bool(std::int64_t)>& rule) {
  PerBlock all = listed("mlp_layer_types", "sparse", "dense", rule);
  for (const Field& dense : config["mlp_only_layers"].items()) {
    if (dense.integer() < blocks) all[dense.integer()] = 0;
  }
  return all;
}

/// The one that the config's architecture has.
Layer Decoder::head(std::int64_t vocabulary) {
  const bool tied = config.flag("tie_word_embeddings");
  const std::vector<Field> classes = config["architectures"].items();
  const std::string name = classes.empty() ? "" : word_of(classes.front());
  const bool by_token = name.ends_with("fortokenclassification"), reward = name.find("reward") != std::string::npos;
  if (by_token || reward || name.ends_with("forsequenceclassification")) {
    const auto named = static_cast<std::int64_t>(config["id2label"].value().size());
    const std::int64_t labels = config["num_labels"].integer_or(named > 0 && !reward ? named
                                                                : reward             ? 1
                                                                                     : 2,
                                                                1, kMostWidth);
    if (reward) config.note("The reward head is taken to be one linear layer.");
    return token_layer("score", Kind::kHead, labels, share(ScoreHead(labels, hidden, by_token)));
  }
  if (!name.empty() && !name.ends_with("forcausallm") && !name.ends_with("lmheadmodel") &&
      !name.ends_with("generation"))
    config.note("The config's architecture is not a causal language model's; it is given that head and loss.");
  LanguageHead language(vocabulary, hidden, tied, head_bias);
  language.soft_capped = soft_capped_logits;
  return token_layer(names.head, Kind::kHead, vocabulary, share(std::move(language)));
}

Network Decoder::assemble(const std::vector<std::shared_ptr<const LayerBody>>& bodies) {
  Network network{.hidden = hidden, .vocabulary = config["vocab_size"].integer(1, kMostTokens)};
  network.positions =
      learned_positions > 0 ? learned_positions : config["max_position_embeddings"].integer_or(0, 1, kMostTokens);
  network.initializer_range = config["initializer_range"].number_or(network.initializer_range);
  network.config_mtp =
      config.either({"num_nextn_predict_layers", "num_mtp_layers", "mtp_num_hidden_layers", "num_mtp_modules"})
          .integer_or(0, 0, kMostPredictions);
  if (config["quantization_config"])
    config.note("The config's weights are quantised; they are trained in the job's precision.");

  Layer last = head(network.vocabulary);
  Embedding embedding("weight", network.vocabulary, hidden);
  if (const Value& padding = config["pad_token_id"].value(); padding.type() == Value::Type::kInteger)
    embedding.padding = padding.integer();
  if (last.body->tied) embedding.head_bias = last.find<Linear>()->bias;
  network.add(token_layer(names.embedding, Kind::kEmbedding, hidden, share(std::move(embedding))));

  std::vector<std::int32_t> reads;
  if (learned_positions > 0)
    network.add(token_layer(names.positions, Kind::kPositions, hidden, share(Positions(learned_positions, hidden))));
  if (rope) {
    reads.push_back(network.add({.name = learned_positions > 0 ? "model.rotary_emb" : names.positions,
                                 .kind = Kind::kRotary,
                                 .body = std::make_shared<const LayerBody>(share(Rotary(*rope))),
                                 .follows = -1,
                                 .aside = true,
                                 .output = {{Extent::Of::kSeq}, {.times = rope->width}},
                                 .dtype = DType::kFloat32}));
  }
  if (side_input) reads.push_back(network.add(*side_input));
  for (std::size_t i = 0; i < bodies.size(); ++i) {
    Layer layer = token_layer(fmt::format("{}.{}", names.blocks, i), Kind::kBlock, hidden, bodies[i]);
    layer.reads = reads;
    network.add(std::move(layer));
  }
  network.add(token_layer(names.norm, Kind::kNorm, hidden, share(norm(""))));
  network.add(std::move(last));
  return network;
}

}  // namespace meshwright::nn
