#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "model/checkpoint/checkpoint.h"

namespace meshwright {

/// Each distinct box of a tensor, with the ranks that hold it.
using Holders = std::map<Box, std::vector<Rank>>;

/// Chooses who saves each box of a replicated tensor: the holder with the fewest bytes so far.
class SaverChoice {
 public:
  /// Sets the tensor's chunks as CheckpointContents takes them.
  void assign(StoredTensor& tensor, const Holders& holders);

 private:
  std::map<Rank, std::int64_t> bytes_;
};

}  // namespace meshwright
