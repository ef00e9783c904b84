#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "model/mesh/dtype.h"
#include "model/nn/behaviour.h"
#include "model/nn/options.h"
#include "model/nn/overheads.h"
#include "model/nn/process_group.h"

namespace meshwright::nn {

/// LoRA. Every weight but the adapters' is frozen.
struct Adapters {
  std::int64_t rank = 0;
  double scale = 1;
  /// QLoRA: the blocks' linear layers keep their weights in four bits.
  bool four_bit_base = false;

  bool operator==(const Adapters&) const = default;
};

/// All that modules know of the step that they are part of.
struct Context {
  /// Sequences in the step and in a microbatch, and a sequence's tokens over all context-parallel ranks.
  std::int64_t sequences = 1;
  std::int64_t micro = 1;
  std::int64_t seq = 1;
  /// The length of packed documents, within which attention stays; 0 for none.
  std::int64_t documents = 0;

  ProcessGroup tp, cp, ep, etp;
  /// The ranks of ep that a dispatcher reaches over NVLink, and those in their place on the other nodes.
  ProcessGroup ep_near, ep_far;
  bool ep_far_crosses_network = false;
  /// By their count: neighbouring tensor-parallel ranks that have a key-value head between them.
  std::map<std::int32_t, ProcessGroup> head_sharers;
  bool sequence_parallel = false;
  /// A layer's whole gradient exists during one pass only, as from ZeRO stage 2 on; and there are ranks to shard it.
  bool transient_gradients = false;
  bool sharded_gradients = false;

  Precision precision = Precision::kBf16;
  /// Of weights and activations, and of gradients.
  DType dtype = DType::kBFloat16;
  DType gradient_dtype = DType::kFloat32;
  bool fused_attention = true;
  bool fp8_attention = false;
  std::optional<Adapters> adapters;
  /// Variant::recompute says whether a layer takes part.
  Recompute recompute;
  MoeOptions moe;
  LossKind loss = LossKind::kPlain;
  ContextComm cp_comm = ContextComm::kRing;
  ActivationOffload offload;
  /// The whole step replays from a CUDA graph, so the host waits for nothing.
  bool captured = false;
  /// The plan is for our own kernels, not a picture of a framework's.
  bool wants_arithmetic = false;

  LayerBehaviour behaviour;
  Overheads overheads;

  bool quantized() const { return precision >= Precision::kFp8; }
  /// A context-parallel rank takes a chunk from each end of a sequence where it can, so that all have equal work.
  std::int64_t pieces() const {
    return cp && cp_comm != ContextComm::kAllToAll && seq % (2 * std::int64_t{cp.size}) == 0 ? 2 : 1;
  }
  /// A microbatch's tokens on a context-parallel rank, and the rows of a hidden state between layers.
  std::int64_t tokens() const { return micro * seq / cp.size; }
  std::int64_t rows() const { return sequence_parallel ? (tokens() + tp.size - 1) / tp.size : tokens(); }
  bool operator==(const Context&) const = default;
};

}  // namespace meshwright::nn
