#pragma once

#include "model/nn/layer_code.h"

namespace meshwright::training {

/// Of a tensor-parallel rank's part.
inline std::int64_t held_elements(const nn::HeldTensor& held) {
  const std::int64_t whole = elements(held.whole);
  return held.sharded_dim == kNone ? whole : whole / held.whole[held.sharded_dim] * held.count;
}

}  // namespace meshwright::training
