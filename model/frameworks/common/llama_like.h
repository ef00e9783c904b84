#pragma once

#include "model/nn/modules/attention.h"
#include "model/nn/modules/block.h"
#include "model/nn/modules/latent_attention.h"
#include "model/nn/modules/moe.h"
#include "model/nn/network.h"

namespace meshwright {

/// Each block has a norm before its attention and one before its gated MLP or experts, with every projection stored
/// apart and nothing else beside them; and a language model's head follows.
bool is_llama_like(const Network& network);

}  // namespace meshwright
