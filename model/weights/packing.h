#pragma once

#include <deque>
#include <vector>

#include "model/weights/model_selection.h"

namespace meshwright {

/// Puts packed tensors in the selection, in place of those of its model that they are made of. `views` keeps their
/// sources.
void pack_tensors(const std::vector<PackedTensor>& packed, WeightSelection& selection, std::deque<StoredTensor>& views);

}  // namespace meshwright
