#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/checkpoint/write/draft.h"
#include "model/frameworks/model_weights.h"

/// Megatron Core's distributed checkpoints (`--ckpt-format torch_dist`), whose tensors are the same under any degrees
/// of parallelism.
namespace meshwright {

struct MegatronNaming {
  /// What precedes every name.
  std::string prefix;
  /// A tensor has all layers' parameters along a first dim, as Megatron saves them where they are alike.
  bool stacked = true;
  /// The names of Megatron's own layers come first, and not those of Transformer Engine's.
  bool local = false;
};

/// Nothing unless these are the names of a Megatron checkpoint.
std::optional<MegatronNaming> find_megatron_naming(const std::vector<std::string>& names);
/// Whether Megatron stacks the model's layers, unless it is told not to.
bool megatron_stacks_layers(const ModelWeights& weights);

/// Fails at the model if it has a parameter whose form in Megatron is not known.
std::vector<PackedTensor> megatron_tensors(const ModelWeights& weights, const MegatronNaming& naming);

/// Shapes do not show how rows are cut into heads. So this fails at the model if the run's arguments, where the
/// checkpoint has them, say otherwise.
void check_megatron_arguments(const Checkpoint& checkpoint, const ModelWeights& weights);

/// Adds what Megatron's loader needs beside these tensors.
void add_megatron_files(CheckpointContents& contents, const std::vector<PackedTensor>& tensors, bool stacked);

}  // namespace meshwright
