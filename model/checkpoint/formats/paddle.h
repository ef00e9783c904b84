#pragma once

#include <optional>

#include "model/checkpoint/formats/common.h"
#include "model/checkpoint/write/draft.h"

/// Paddle's distributed checkpoints: a pickled index, and files that each pickle a dict of NumPy arrays.
namespace meshwright {

/// The save with the highest id, unless a .metadata file was named. Nothing if the folder holds none.
std::optional<Checkpoint> index_paddle(Folder& folder);

Envelope paddle_envelope(const StoredTensor& tensor, const Box& box);
void lay_out_paddle(Draft& draft);

}  // namespace meshwright
