#pragma once

#include <vector>

#include "exec/runtime/interpreter/rank_memory.h"
#include "model/checkpoint/checkpoint.h"

namespace meshwright {

/// A box of an output tensor in a rank's memory.
struct OutputPart {
  TensorId tensor = 0;
  Box box;
  Address at;
  Shape strides;  // in elements
  DType dtype = DType::kFloat32;
};

/// Throws InputError if the rank holds partial values.
std::vector<OutputPart> output_parts(const Plan& plan, const Membership& membership, Rank rank);

/// Fills `to` with a box that lies within the part, row-major.
void read_output(const RankMemory& memory, const OutputPart& part, const Box& box, std::byte* to);

struct SavedOutputs {
  std::vector<TensorId> ids;
  /// As CheckpointContents takes them: each element is in one chunk, which lies within a part of its rank.
  std::vector<StoredTensor> tensors;
};

/// The same on every rank. Throws InputError if the plan has no outputs, or no rank holds some element of one.
SavedOutputs share_out_outputs(const Plan& plan);

}  // namespace meshwright
