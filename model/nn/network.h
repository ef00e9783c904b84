#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/base/field.h"
#include "model/mesh/dtype.h"
#include "model/nn/module.h"

/// What a job's `model` key describes: layers made of modules, under Hugging Face's names.
namespace meshwright {

inline constexpr int kMostLayers = 10'000;

/// A size that may depend on the batch.
struct Extent {
  enum class Of : std::uint8_t { kNothing, kMicro, kSeq };

  Of of = Of::kNothing;
  std::int64_t times = 1;

  bool operator==(const Extent&) const = default;
};

/// A module with all that it holds. Layers that are alike share one, and so their ops.
struct LayerBody {
  explicit LayerBody(nn::ModulePtr module);

  nn::ModulePtr root;
  /// These two include the root, and tied parameters.
  nn::Parts parts;
  /// Its own: tied parameters are in neither.
  std::vector<Parameter> parameters;
  std::vector<Parameter> buffers;
  /// It uses the first layer's parameters.
  bool tied = false;

  /// The first module of that type, or null.
  template <typename Type>
  const Type* find() const {
    for (const nn::Module* module : parts.modules) {
      if (const auto* found = dynamic_cast<const Type*>(module)) return found;
    }
    return nullptr;
  }
};

struct Layer {
  /// Its place in the network, by which pipelines split and recomputation chooses.
  enum class Kind : std::uint8_t { kEmbedding, kPositions, kRotary, kBlock, kNorm, kPrediction, kHead, kOpaque };

  std::string name;
  Kind kind = Kind::kOpaque;
  std::shared_ptr<const LayerBody> body;
  /// The body's, which Network::add sets.
  std::span<const Parameter> parameters;
  /// What its parameters' names begin with, where that is not its own name.
  std::string prefix;
  /// The layer whose output is its hidden state, or -1 for none. By default, the last before it that is not `aside`.
  std::optional<std::int32_t> follows;
  /// Earlier layers whose outputs it takes as well.
  std::vector<std::int32_t> reads;
  /// Its output goes only to the layers that read it, as a mask's or a rotary table's does.
  bool aside = false;
  std::vector<Extent> output;
  std::optional<DType> dtype;  // of the output; else the job's precision

  template <typename Type>
  const Type* find() const {
    return body->find<Type>();
  }
  /// It is one of the layers that a stage's count of layers counts.
  bool is_block() const { return kind == Kind::kBlock || (kind == Kind::kOpaque && !aside); }
  /// It mixes tokens and has a feed-forward part, or one of the two.
  bool is_transformer_block() const { return kind == Kind::kBlock || kind == Kind::kPrediction; }
  /// The name in a checkpoint: model.layers.3.mlp.experts.7.up_proj.weight.
  std::string full_name(const Parameter& parameter, std::int64_t copy = 0) const;
  std::int64_t parameter_count() const;
  Shape output_shape(std::int64_t micro, std::int64_t seq) const;
};

struct Network {
  std::string name;  // for people
  std::string type;  // the family's model_type; empty for a network given layer by layer
  /// In the order that they run.
  std::vector<Layer> layers;
  /// The layers' distinct bodies.
  std::vector<std::shared_ptr<const LayerBody>> bodies;
  /// The config's keys with overrides applied, and the folder that it came from, if any.
  Value config;
  std::string folder;
  /// What was assumed or left out in reading it.
  std::vector<std::string> notes;

  /// These are 0 for a network given layer by layer. `positions` is also 0 where the config has no limit.
  std::int64_t hidden = 0;
  std::int64_t vocabulary = 0;
  std::int64_t positions = 0;
  /// The multi-token prediction layers that the config names. A job's `mtp` adds those that it trains.
  std::int64_t config_mtp = 0;
  double initializer_range = 0.02;
  /// Our kernels were checked against its family in transformers.
  bool runs = false;

  /// Appends the layer, and returns its index.
  std::int32_t add(Layer layer);

  bool is_language_model() const { return !type.empty(); }
  /// The first module of that type in any layer, or null.
  template <typename Type>
  const Type* find() const {
    for (const auto& body : bodies) {
      if (const Type* found = body->find<Type>()) return found;
    }
    return nullptr;
  }
  std::optional<std::int32_t> find_layer(std::string_view layer_name) const;
  std::vector<std::string> layer_names() const;
  std::int64_t blocks() const;
  /// Of each MoE layer; 0 without any.
  std::int64_t experts() const;
  /// The head uses the embedding's weight.
  bool tied() const { return layers.back().body->tied; }
  /// That, or another later layer does.
  bool shares_embedding() const;
  std::int64_t parameter_count() const;
  /// Without the experts that a token does not visit.
  std::int64_t active_parameter_count() const;
  /// Why it runs only with --compute timed, or empty.
  std::string lacks_kernels() const;
};

/// Reads a preset's name, a config.json or its folder, a config's keys, {preset: any of those, ...overrides}, or
/// {layers: [...]}.
Network read_network(const Field& model);

}  // namespace meshwright
