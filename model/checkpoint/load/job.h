#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/checkpoint/checkpoint.h"
#include "model/reshard/arrangement.h"

namespace meshwright {

struct LoadJob {
  Checkpoint checkpoint;
  std::vector<Tensor> tensors;
  /// By tensor, an index into the checkpoint's.
  std::vector<std::size_t> sources;
  Arrangement dst;
  Rank ranks = 0;
  /// Distinct sorted sets of ranks, and for each of the checkpoint's files the set that sees it.
  std::vector<std::vector<Rank>> audiences;
  std::vector<std::size_t> audience_of_file;
  bool offload = false;
  std::optional<std::int64_t> max_scratch;
  /// The selected items that are no tensors.
  std::vector<CheckpointExtras::Item> items;
  std::vector<std::string> missing;
  std::vector<std::string> unused;

  const StoredTensor& source(TensorId tensor) const { return checkpoint.tensors[sources[tensor]]; }
};

}  // namespace meshwright
