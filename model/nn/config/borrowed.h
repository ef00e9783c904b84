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

}  // namespace meshwright::nn
