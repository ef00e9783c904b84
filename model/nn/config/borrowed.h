#pragma once

#include "model/nn/config/decoder.h"
#include "model/nn/modules/latent_attention.h"

/// Parts that several families have taken from the one that had them first, with its keys and names.
namespace meshwright::nn {

/// DeepSeek's MLA. It also reads the model's rotary embedding.
LatentAttention::Config read_latent_attention(Decoder& model);
/// DeepSeek's fine-grained experts beside shared ones, chosen by group. Sigmoid scores come with a correction bias.
Moe::Config read_grouped_experts(Decoder& model, bool sigmoid = true);
/// 1 for each block after the first_k_dense_replace.
PerBlock after_dense_blocks(Decoder& model);

/// Qwen's experts, beside a shared one with a gate.
Moe::Config read_experts_with_gated_share(Decoder& model);
/// 1 for the last of each decoder_sparse_step blocks.
PerBlock sparse_blocks(Decoder& model);

/// block_sparse_moe, with w1, w2 and w3.
Moe::Config with_mixtral_names(Moe::Config experts);

/// All experts in two tensors, gate_up_proj and down_proj.
Moe::Config with_stacked_experts(Moe::Config experts, Moe::Storage storage);
/// The buffer e_score_correction_bias of that module.
Parameter correction_bias(const std::string& module, const Routing& routing);

/// GPT-NeoX's, whose queries, keys and values are stored fused, a group of heads at a time.
Attention::Config with_neox_names(Attention::Config attention);
Mlp::Config with_neox_names(Mlp::Config mlp);

/// Gemma's, with a norm before and after each part.
Block sandwiched_block(const Decoder& model, ModulePtr mixer, ModulePtr feed_forward);

/// Llama 4's no_rope_layers: 1 for the blocks with rotary embeddings.
PerBlock rotary_blocks(Decoder& model);

}  // namespace meshwright::nn
