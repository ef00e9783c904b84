#include "model/nn/config/borrowed.h"

namespace meshwright::nn {
namespace {

/// Blocks with rotary embeddings attend within chunks, and the others over the whole sequence.
Network read_llama4(Config& config) {
  Decoder model(config);
  Attention::Config attention = model.attention();
  attention.bias = attention.output_bias = config.flag("attention_bias");
  attention.norm.weight = false;
  config.accept({"attn_temperature_tuning", "floor_scale", "attn_scale", "for_llm_compressor"});
  const bool normed = config.flag("use_qk_norm");
  const std::int64_t chunk = config.count("attention_chunk_size");
  Moe::Config experts = with_stacked_experts(model.experts("intermediate_size"), Moe::Storage::kStackedTransposed);
  experts.routing.sigmoid = true;
  experts.routing.normalize = false;
  experts.shared = model.mlp();
  std::tie(experts.expert.name, experts.router_name, experts.shared->name) =
      std::tuple("feed_forward.experts", "feed_forward.router", "feed_forward.shared_expert");
  Mlp::Config dense = model.mlp("intermediate_size_mlp");
  dense.name = "feed_forward";

  const auto block = [&](bool rotary, bool chunked, bool routed) {
    attention.rotary = rotary;
    attention.mask.chunk = chunked ? chunk : 0;
    attention.head_norm = normed && rotary ? Attention::HeadNorm::kEachHead : Attention::HeadNorm::kNone;
    return routed ? model.block(attention, experts) : model.block(attention, dense);
  };
  const PerBlock rotary = rotary_blocks(model);
  const std::int64_t step = config["interleave_moe_layer_step"].integer_or(1, 1);
  const Field listed = config["moe_layers"];
  PerBlock routed = model.each([&](std::int64_t i) { return !listed && (i + 1) % step == 0; });
  for (const Field& index : listed.items()) {
    if (index.integer() < model.blocks) routed[index.integer()] = 1;
  }
  return model.build(block, rotary,
                     model.listed("layer_types", "chunked_attention", "full_attention",
                                  [&](std::int64_t i) { return rotary[i] != 0; }),
                     routed);
}

}  // namespace

void add_llama4(Families& all) {
  all.push_back({{"llama4_text", "llama4"},
                 "vocab_size: 202048, hidden_size: 5120, intermediate_size: 8192, intermediate_size_mlp: 16384, "
                 "num_hidden_layers: 48, num_attention_heads: 40, num_key_value_heads: 8, head_dim: 128, "
                 "num_experts: 16, num_experts_per_tok: 1, use_qk_norm: true, attention_chunk_size: 8192, "
                 "rms_norm_eps: 1e-5, rope_theta: 5e5, router_aux_loss_coef: 0.001",
                 read_llama4});
}

}  // namespace meshwright::nn
