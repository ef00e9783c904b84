#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/mesh/region.h"

namespace meshwright {

/// How tensor parallelism shards a parameter, and so which degrees it allows.
struct TensorSharding {
  /// A run of the sharded dim, of which every rank takes a share.
  struct Section {
    std::int64_t size = 0;
    /// For messages: "attention heads".
    std::string_view what;
    /// The equal parts that a share is made of; 0 if it may end anywhere.
    std::int64_t heads = 0;
    /// There may be more ranks than heads: neighbours then have one between them.
    bool shareable = false;
    /// A framework may pad it.
    bool vocabulary = false;
  };

  /// Of the stored shape.
  std::int32_t dim = 0;
  /// None if it is replicated. A parameter that is stored fused, as queries, keys and values may be, has several.
  std::vector<Section> sections;
  /// The sections take turns, a head or a row at a time, where otherwise each lies whole after the last.
  bool interleaved = false;

  explicit operator bool() const { return !sections.empty(); }
};

/// A tensor of a network, with the name and shape that a Hugging Face checkpoint gives it.
struct Parameter {
  enum class Use : std::uint8_t {
    kMatmul,  // a linear layer's weight
    kLookup,  // a table of embeddings
    kScale,   // starts as ones
    kBias,    // starts as zeros
  };

  /// Below the layer's name: self_attn.q_proj.weight. An expert's number is a `*`.
  std::string name;
  Use use = Use::kMatmul;
  /// Of one copy. A matrix is [out, in], or [in, out] if `transposed`.
  Shape shape;
  TensorSharding sharding;
  bool transposed = false;
  /// The experts that have it, or 0, and those that a token visits. Each has a copy, or else an index of the first dim.
  std::int64_t experts = 0;
  std::int64_t experts_per_token = 0;
  std::int64_t copies = 1;
  /// No gradient trains it. A buffer is moreover not counted as a parameter.
  bool frozen = false;
  bool buffer = false;
  /// It is the first layer's parameter of this name.
  bool tied = false;
  /// It belongs to a linear layer that LoRA can adapt.
  bool adaptable = false;

  std::int64_t elements() const { return copies * meshwright::elements(shape); }
  /// Those that one token meets.
  std::int64_t active_elements() const { return experts > 0 ? elements() / experts * experts_per_token : elements(); }
};

}  // namespace meshwright
