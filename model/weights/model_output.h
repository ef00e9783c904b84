#pragma once

#include <deque>
#include <string>
#include <vector>

#include "model/checkpoint/write/draft.h"
#include "model/weights/model_selection.h"

namespace meshwright {

/// The side of a conversion that knows it as a model: the form of its tensors, and the files that describe it.
class ModelOutput {
 public:
  /// Where the conversion needs a model and the keys give none, it is the config.json with the source.
  ModelOutput(const Field& given, Folder& folder, const Checkpoint& source, CheckpointFormat format);

  Field keys() const { return Field(keys_); }
  /// Fuses and stacks the selected tensors as the output has them. They then point into this.
  void pack(WeightSelection& selection);
  /// Adds config.json and what else the output's loader needs, true of the new tensors.
  void describe(CheckpointContents& contents, const Checkpoint& source, const WeightSelection& selection,
                std::vector<std::string>& notes) const;

 private:
  Value keys_;
  CheckpointFormat format_;
  bool from_megatron_ = false;
  bool stacked_ = false;
  std::vector<PackedTensor> packed_;
  std::deque<StoredTensor> views_;
};

}  // namespace meshwright
