#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/base/field.h"
#include "model/mesh/dtype.h"
#include "model/mesh/region.h"

/// What a job's `model` key describes: sizes, layers and parameters, under Hugging Face's names.
namespace meshwright {

inline constexpr int kMostLayers = 10'000;

/// Rotary position embedding.
struct Rope {
  double theta = 10000;
  /// default, linear, llama3, yarn, ...
  std::string scaling = "default";
  double factor = 1;
  double low_frequency_factor = 1;   // llama3
  double high_frequency_factor = 4;  // llama3
  std::int64_t original_positions = 0;
};

/// Multi-head latent attention: queries, keys and values come through narrow projections.
struct LatentAttention {
  std::int64_t query_rank = 0;  // 0 for a plain query projection
  std::int64_t key_value_rank = 0;
  std::int64_t rope_dim = 0;  // the rotated part of Transformer::head_dim; all heads share that part of the key
};

struct Experts {
  std::int64_t count = 0;
  std::int64_t per_token = 0;
  std::int64_t intermediate = 0;         // of one expert
  std::int64_t shared_intermediate = 0;  // of the dense MLP that every token also passes; 0 for none
  bool normalize_weights = false;        // the chosen experts' weights sum to one
  bool sigmoid_scores = false;           // else softmax
  double routed_scale = 1;
};

struct Transformer {
  std::int64_t blocks = 0;
  std::int64_t hidden = 0;
  std::int64_t intermediate = 0;  // of a dense MLP
  std::int64_t heads = 0;
  std::int64_t key_value_heads = 0;
  std::int64_t head_dim = 0;   // of queries and keys
  std::int64_t value_dim = 0;  // of values
  std::int64_t vocabulary = 0;
  std::int64_t positions = 0;

  bool gated_mlp = true;    // down(act(gate) * up), else down(act(up))
  bool layer_norm = false;  // with mean and bias, else RMS
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool query_key_norm = false;  // an RMS norm over each head
  bool tied = false;            // the head uses the embedding's weight
  std::string activation = "silu";
  double norm_epsilon = 1e-6;
  double initializer_range = 0.02;
  double attention_dropout = 0;
  double residual_dropout = 0;

  std::optional<Rope> rope;  // else positions are learned
  std::optional<LatentAttention> latent;
  std::optional<Experts> experts;
};

struct Parameter {
  /// What a weight and its bias do, whatever a family calls them.
  enum class Role : std::uint8_t {
    kEmbedding,
    kPositions,
    kHead,
    kFinalNorm,
    kAttentionNorm,
    kMlpNorm,
    kQuery,  // with latent attention, from the latent
    kKey,
    kValue,
    kQueryKeyValue,  // the three side by side
    kAttentionOutput,
    kQueryNorm,
    kKeyNorm,
    kQueryLatent,
    kQueryLatentNorm,
    kKeyValueLatent,
    kKeyValueLatentNorm,
    kKeyValue,  // from the latent
    kGate,      // these three: the dense MLP, or the shared experts
    kUp,
    kDown,
    kRouter,
    kExpertGate,
    kExpertUp,
    kExpertDown,
    kOpaque,  // all of a layer that was given by its size
  };

  /// Below the layer's name: self_attn.q_proj.weight. An expert's number is a `*`.
  std::string name;
  Role role = Role::kOpaque;
  /// Of one copy. A matrix is [out, in], or [in, out] if `transposed`.
  Shape shape;
  std::int64_t copies = 1;  // one for each expert
  bool bias = false;
  bool transposed = false;

  std::int64_t elements() const;
};

/// A size that may depend on the batch.
struct Extent {
  enum class Of : std::uint8_t { kNothing, kMicro, kSeq };

  Of of = Of::kNothing;
  std::int64_t times = 1;
};

struct Layer {
  enum class Kind : std::uint8_t { kEmbedding, kPositions, kRotary, kBlock, kNorm, kHead, kOpaque };

  std::string name;
  Kind kind = Kind::kOpaque;
  /// A tied head has none.
  std::vector<Parameter> parameters;
  /// Earlier layers whose output it takes, beside that of the last layer before it that is not `aside`.
  std::vector<std::int32_t> reads;
  /// Its output goes only to the layers that read it, as a mask's or a rotary table's does.
  bool aside = false;
  std::vector<Extent> output;
  std::optional<DType> dtype;  // of the output; else the job's precision

  bool routed = false;      // a block with experts
  std::int64_t window = 0;  // of a block's sliding attention; 0 for none

  /// An opaque layer's times for one microbatch, and the bytes that it keeps for its backward pass if they are given.
  double forward_s = 0;
  double backward_input_s = 0;
  double backward_weight_s = 0;
  std::optional<std::int64_t> activation_bytes;

  /// Null if the layer has no such parameter.
  const Parameter* find(Parameter::Role role, bool bias = false) const;
  /// The name in a checkpoint: model.layers.3.mlp.experts.7.up_proj.weight.
  std::string full_name(const Parameter& parameter, std::int64_t copy = 0) const;
  std::int64_t parameter_count() const;
  Shape output_shape(std::int64_t micro, std::int64_t seq) const;
};

struct Network {
  std::string name;  // for people
  std::string type;  // the config's model_type; empty for a network given layer by layer
  std::optional<Transformer> transformer;
  /// In the order that they run.
  std::vector<Layer> layers;
  /// The config's keys with overrides applied, and the folder that it came from, if any.
  Value config;
  std::string folder;

  std::optional<std::int32_t> find_layer(std::string_view layer_name) const;
  std::vector<std::string> layer_names() const;
  std::int64_t parameter_count() const;
  /// Without the experts that a token does not visit.
  std::int64_t active_parameter_count() const;
};

/// Reads a preset's name, a config.json or its folder, a config's keys, {preset: any of those, ...overrides}, or
/// {layers: [...]}.
Network read_network(const Field& model);

}  // namespace meshwright
