#include "model/training/network/families.h"

namespace meshwright {
namespace {

using Role = Parameter::Role;

/// Lists one layer's parameters.
class ParameterList {
 public:
  explicit ParameterList(const Transformer& sizes) : sizes_(&sizes) {}

  void linear(const std::string& name, Role role, std::int64_t out, std::int64_t in, bool bias = false) {
    list_.push_back({.name = name + ".weight", .role = role, .shape = {out, in}});
    if (bias) add_bias(name, role, out);
  }
  /// GPT-2's Conv1D.
  void transposed_linear(const std::string& name, Role role, std::int64_t out, std::int64_t in) {
    list_.push_back({.name = name + ".weight", .role = role, .shape = {in, out}, .transposed = true});
    add_bias(name, role, out);
  }
  void expert_linear(const std::string& name, Role role, std::int64_t out, std::int64_t in, std::int64_t experts) {
    list_.push_back({.name = name + ".weight", .role = role, .shape = {out, in}, .copies = experts});
  }
  void norm(const std::string& name, Role role, std::int64_t width) {
    list_.push_back({.name = name + ".weight", .role = role, .shape = {width}});
    if (sizes_->layer_norm) add_bias(name, role, width);
  }
  void gated_mlp(const std::string& name, std::int64_t width) {
    linear(name + ".gate_proj", Role::kGate, width, sizes_->hidden, sizes_->mlp_bias);
    linear(name + ".up_proj", Role::kUp, width, sizes_->hidden, sizes_->mlp_bias);
    linear(name + ".down_proj", Role::kDown, sizes_->hidden, width, sizes_->mlp_bias);
  }
  std::vector<Parameter> take() { return std::move(list_); }

 private:
  void add_bias(const std::string& name, Role role, std::int64_t width) {
    list_.push_back({.name = name + ".bias", .role = role, .shape = {width}, .bias = true});
  }

  const Transformer* sizes_;
  std::vector<Parameter> list_;
};

std::vector<Parameter> gpt2_block(const Transformer& sizes) {
  ParameterList list(sizes);
  list.norm("ln_1", Role::kAttentionNorm, sizes.hidden);
  list.transposed_linear("attn.c_attn", Role::kQueryKeyValue, 3 * sizes.hidden, sizes.hidden);
  list.transposed_linear("attn.c_proj", Role::kAttentionOutput, sizes.hidden, sizes.hidden);
  list.norm("ln_2", Role::kMlpNorm, sizes.hidden);
  list.transposed_linear("mlp.c_fc", Role::kUp, sizes.intermediate, sizes.hidden);
  list.transposed_linear("mlp.c_proj", Role::kDown, sizes.hidden, sizes.intermediate);
  return list.take();
}

void add_projections(const Transformer& sizes, ParameterList& list) {
  const std::int64_t key_width = sizes.key_value_heads * sizes.head_dim;
  list.linear("self_attn.q_proj", Role::kQuery, sizes.heads * sizes.head_dim, sizes.hidden, sizes.qkv_bias);
  list.linear("self_attn.k_proj", Role::kKey, key_width, sizes.hidden, sizes.qkv_bias);
  list.linear("self_attn.v_proj", Role::kValue, key_width, sizes.hidden, sizes.qkv_bias);
  if (sizes.query_key_norm) {
    list.norm("self_attn.q_norm", Role::kQueryNorm, sizes.head_dim);
    list.norm("self_attn.k_norm", Role::kKeyNorm, sizes.head_dim);
  }
}

void add_latent_projections(const Transformer& sizes, const LatentAttention& latent, ParameterList& list) {
  const std::int64_t query_width = sizes.heads * sizes.head_dim;
  if (latent.query_rank == 0) {
    list.linear("self_attn.q_proj", Role::kQuery, query_width, sizes.hidden);
  } else {
    list.linear("self_attn.q_a_proj", Role::kQueryLatent, latent.query_rank, sizes.hidden, sizes.qkv_bias);
    list.norm("self_attn.q_a_layernorm", Role::kQueryLatentNorm, latent.query_rank);
    list.linear("self_attn.q_b_proj", Role::kQuery, query_width, latent.query_rank);
  }
  list.linear("self_attn.kv_a_proj_with_mqa", Role::kKeyValueLatent, latent.key_value_rank + latent.rope_dim,
              sizes.hidden, sizes.qkv_bias);
  list.norm("self_attn.kv_a_layernorm", Role::kKeyValueLatentNorm, latent.key_value_rank);
  list.linear("self_attn.kv_b_proj", Role::kKeyValue,
              sizes.heads * (sizes.head_dim - latent.rope_dim + sizes.value_dim), latent.key_value_rank);
}

void add_experts(bool mixtral, std::int64_t hidden, const Experts& experts, ParameterList& list) {
  const std::string module = mixtral ? "block_sparse_moe" : "mlp";
  const std::string each = module + ".experts.*.";
  list.linear(module + ".gate", Role::kRouter, experts.count, hidden);
  list.expert_linear(each + (mixtral ? "w1" : "gate_proj"), Role::kExpertGate, experts.intermediate, hidden,
                     experts.count);
  list.expert_linear(each + (mixtral ? "w3" : "up_proj"), Role::kExpertUp, experts.intermediate, hidden, experts.count);
  list.expert_linear(each + (mixtral ? "w2" : "down_proj"), Role::kExpertDown, hidden, experts.intermediate,
                     experts.count);
  if (experts.shared_intermediate > 0) list.gated_mlp("mlp.shared_experts", experts.shared_intermediate);
}

std::vector<Parameter> llama_block(const std::string& type, const Transformer& sizes, bool routed) {
  ParameterList list(sizes);
  list.norm("input_layernorm", Role::kAttentionNorm, sizes.hidden);
  if (sizes.latent) {
    add_latent_projections(sizes, *sizes.latent, list);
  } else {
    add_projections(sizes, list);
  }
  list.linear("self_attn.o_proj", Role::kAttentionOutput, sizes.hidden, sizes.heads * sizes.value_dim,
              sizes.output_bias);
  list.norm("post_attention_layernorm", Role::kMlpNorm, sizes.hidden);
  if (routed && sizes.experts) {
    add_experts(type == "mixtral", sizes.hidden, *sizes.experts, list);
  } else {
    list.gated_mlp("mlp", sizes.intermediate);
  }
  return list.take();
}

Layer token_layer(std::string name, Layer::Kind kind, std::int64_t width, std::vector<Parameter> parameters) {
  return {.name = std::move(name),
          .kind = kind,
          .parameters = std::move(parameters),
          .output = {{Extent::Of::kMicro}, {Extent::Of::kSeq}, {.times = width}}};
}

/// Its output is a cosine and a sine for each position and rotated channel.
Layer rotary_layer(const Transformer& sizes) {
  return {
      .name = "model.rotary_emb",
      .kind = Layer::Kind::kRotary,
      .aside = true,
      .output = {{.times = 2}, {Extent::Of::kSeq}, {.times = sizes.latent ? sizes.latent->rope_dim : sizes.head_dim}}};
}

}  // namespace

std::vector<Layer> transformer_layers(const std::string& type, const Transformer& sizes,
                                      const std::vector<BlockTraits>& blocks) {
  using Kind = Layer::Kind;
  const bool gpt2 = type == "gpt2";
  const std::int64_t hidden = sizes.hidden;
  std::vector<Layer> layers;
  layers.push_back(token_layer(gpt2 ? "transformer.wte" : "model.embed_tokens", Kind::kEmbedding, hidden,
                               {{"weight", Role::kEmbedding, {sizes.vocabulary, hidden}}}));
  layers.push_back(gpt2 ? token_layer("transformer.wpe", Kind::kPositions, hidden,
                                      {{"weight", Role::kPositions, {sizes.positions, hidden}}})
                        : rotary_layer(sizes));
  const std::vector<Parameter> dense = gpt2 ? gpt2_block(sizes) : llama_block(type, sizes, false);
  const std::vector<Parameter> routed = llama_block(type, sizes, true);
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    Layer block = token_layer((gpt2 ? "transformer.h." : "model.layers.") + std::to_string(i), Kind::kBlock, hidden,
                              blocks[i].routed ? routed : dense);
    if (!gpt2) block.reads = {1};
    block.routed = blocks[i].routed;
    block.window = blocks[i].window;
    layers.push_back(std::move(block));
  }
  std::vector<Parameter> norm = {{"weight", Role::kFinalNorm, {hidden}}};
  if (sizes.layer_norm) norm.push_back({.name = "bias", .role = Role::kFinalNorm, .shape = {hidden}, .bias = true});
  layers.push_back(token_layer(gpt2 ? "transformer.ln_f" : "model.norm", Kind::kNorm, hidden, std::move(norm)));
  layers.push_back(token_layer("lm_head", Kind::kHead, sizes.vocabulary, {}));
  if (!sizes.tied) layers.back().parameters = {{"weight", Role::kHead, {sizes.vocabulary, hidden}}};
  return layers;
}

}  // namespace meshwright
