#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/checkpoint/selection.h"
#include "model/checkpoint/write/draft.h"

namespace meshwright {

/// What a new checkpoint inherits from an old one: the selected tensors, as yet without chunks, and its items, notes
/// and companion files.
CheckpointContents carry_over(Folder& folder, const Checkpoint& source, const Selection& selection);

/// The type of 16 bits or more that most floating-point weights have.
std::optional<DType> weights_dtype(const std::vector<StoredTensor>& tensors);
/// Unless the weights' type is still `before`, writes it in config.json, where transformers takes it from.
void restate_dtype(CheckpointContents& contents, std::optional<DType> before);

/// Says in config.json that no weight is FP8, if none is and it `may_say_so`, or that we have `quantized` some.
void restate_quantization(CheckpointContents& contents, bool may_say_so, bool quantized);

/// Throws InputError if writing there would destroy the source.
void refuse_to_replace(const Checkpoint& source, const std::string& destination);

/// The names of what was left behind, and of what the output cannot hold.
std::vector<std::string> list_left_out(const CheckpointContents& contents, const OutputFormat& output, bool is_file);

}  // namespace meshwright
