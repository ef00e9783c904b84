#pragma once

#include <cstdint>

namespace meshwright::nn {

/// What a training framework does its own way within a layer.
struct LayerBehaviour {
  /// Each rank's share of the vocabulary is padded to a multiple of this; 0 for exact shares.
  std::int64_t vocabulary_multiple = 0;
  /// The weight-gradient matmul adds to the sum. Else it writes a gradient that a second kernel adds.
  bool fused_accumulation = true;
  /// Tensor-parallel collectives of the backward pass run beside its matmuls.
  bool overlap_tensor = false;
  /// The share of a matmul that runs beside the gather of its own input or the scatter of its own output, piece by
  /// piece. It takes sequence parallelism.
  double tensor_pipelining = 0;
  /// Sequence parallelism keeps a layer's input sharded, and gathers it again for the weight gradient.
  bool regather = true;
  /// Full recomputation repeats even the ops whose results the backward pass does not read.
  bool recompute_whole = false;
  /// With fused attention, selective recomputation drops the result of a dense MLP's activation, as it does a norm's.
  bool selective_activation = true;
  /// It applies the dropout that the model's config names.
  bool dropout = false;
  /// Else a gated MLP is separate ops, and keeps its activation's result as well as the product.
  bool fused_activation = true;
  /// Else a norm is separate ops in float32, and keeps that copy of its input and its unscaled result.
  bool fused_norm = true;
  /// `loss: plain`, and each piece of `chunked`, is PyTorch's cross_entropy on a float32 copy of the logits.
  bool float32_loss = false;
  /// The pieces of `loss: chunked`.
  std::int64_t loss_chunks = 8;
  /// It applies the routing weights after the experts, and so keeps their outputs, in float32.
  bool keeps_expert_outputs = false;
  /// In a quantised precision, the blocks' weights are kept and gathered in it, with no 16-bit copy.
  bool fp8_parameters = false;
  /// Each pass makes new weight gradients, as autograd does, where others add to a sum. It is no key: a framework's
  /// policy sets it, if that does the adding.
  bool fresh_gradients = false;
  /// Memory traffic of norms, activations and the like, over that of fused kernels.
  double elementwise_traffic = 1;
  /// The same for the softmax and dropout of unfused attention.
  double score_traffic = 1;
  /// Bytes that the loss keeps for each logit, and moves for each, beyond a fused kernel's.
  double logit_bytes = 0;
  double logit_traffic = 0;
  /// Bytes that a block keeps for each element of its input, beyond what its kernels need.
  double extra_activation_bytes = 0;
  /// Memory traffic in each microbatch for each byte of a layer's weights, from stage 2 on: casts, copies into and out
  /// of flat buffers, and what the collectives take from the kernels beside them.
  double sharding_traffic = 0;
  /// The time of fp8 matmuls over the cost model's.
  double fp8_slowdown = 1;
  /// Time in which the device waits for the framework, in each pass of a block.
  double layer_overhead_s = 0;

  bool operator==(const LayerBehaviour&) const = default;
};

}  // namespace meshwright::nn
