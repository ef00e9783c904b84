#pragma once

#include "exec/kernels/arguments.h"

/// The kernels of MLA and of context parallelism, for the catalogue.
namespace meshwright::kernels {

Launch latent_rotary(const Arguments& in);
Launch latent_rotary_backward(const Arguments& in);
Launch block_attention(const Arguments& in);
Launch block_attention_backward(const Arguments& in);

}  // namespace meshwright::kernels
