#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/checkpoint/checkpoint.h"
#include "model/frameworks/model_weights.h"

namespace meshwright {

/// Finds a model's tensors in a checkpoint: under Hugging Face's names, with or without the base model's prefix; as
/// transformers 5 fuses experts; or as Megatron Core saves them. `names` maps each stored tensor's name, once the job
/// has renamed it, to its own. It gives `weights` their types and sources, adds to the checkpoint those that are slices
/// of others, and returns the stored tensors that the model lacks. Fails at `field` for one that is missing or
/// misshapen.
std::vector<std::string> use_stored_weights(ModelWeights& weights, Checkpoint& checkpoint,
                                            const std::map<std::string, std::string>& names, const Field& field);

/// Gives scales to the tensors that are FP8 both in `weights` and in `dtypes`, and takes them out of `unused`. They are
/// the checkpoint's, or made up if that is null. Tensors get new numbers.
void keep_scales(ModelWeights& weights, const std::vector<DType>& dtypes, const Checkpoint* checkpoint,
                 std::vector<std::string>& unused);

/// Where each of the blocks lies in the packed tensor.
std::vector<Box> places_of(const PackedTensor& packed);

}  // namespace meshwright
