#include "model/nn/config/decoder.h"

namespace meshwright::nn {
namespace {

/// Phi-1 and Phi-2: attention and the MLP side by side, after one LayerNorm.
Network read_phi(Config& config) {
  Decoder model(config);
  model.use_layer_norm("layer_norm_eps");
  model.activation.gated = false;
  model.head_bias = true;
  model.names.norm = "model.final_layernorm";
  config.accept({"embd_pdrop", "partial_rotary_factor"});
  Attention::Config attention = model.attention();
  attention.bias = attention.output_bias = true;
  std::tie(attention.output_name, attention.norm_suffix) = std::tuple("dense", "_layernorm");
  if (config.flag("qk_layernorm")) attention.head_norm = Attention::HeadNorm::kEachHead;
  Mlp::Config mlp = model.mlp();
  std::tie(mlp.bias, mlp.up_name, mlp.down_name) = std::tuple(true, "fc1", "fc2");
  Block block = model.block(attention, mlp);
  block.parallel = true;
  block.feed_forward.before.reset();
  block.dropout = config.probability("resid_pdrop");
  return model.build([&] { return block; });
}

/// Phi-3 and Phi-4: Llama with its projections stored fused.
Network read_phi3(Config& config) {
  Decoder model(config);
  config.accept({"embd_pdrop", "partial_rotary_factor", "original_max_position_embeddings"});
  Attention::Config attention = model.attention();
  attention.fused_name = "qkv_proj";
  attention.mask.window = config.count("sliding_window");
  Mlp::Config mlp = model.mlp();
  std::tie(mlp.gate_name, mlp.up_name) = std::tuple("", "gate_up_proj");
  Block block = model.block(attention, mlp);
  block.dropout = config.probability("resid_pdrop");
  return model.build([&] { return block; });
}

}  // namespace

void add_phi(Families& all) {
  all.push_back({{"phi"},
                 "vocab_size: 51200, hidden_size: 2048, intermediate_size: 8192, num_hidden_layers: 24, "
                 "num_attention_heads: 32, hidden_act: gelu_new",
                 read_phi});
  all.push_back({{"phi3"},
                 "vocab_size: 32064, hidden_size: 3072, intermediate_size: 8192, num_hidden_layers: 32, "
                 "num_attention_heads: 32, rms_norm_eps: 1e-5",
                 read_phi3});
}

}  // namespace meshwright::nn
