#pragma once

#include <optional>

#include "model/checkpoint/formats/common.h"
#include "model/checkpoint/write/draft.h"

/// PyTorch's distributed checkpoints: a pickled index, and files in which each chunk is a `torch.save` archive.
namespace meshwright {

/// Nothing if the folder holds no such checkpoint.
std::optional<Checkpoint> index_torch(Folder& folder);

Envelope torch_envelope(const StoredTensor& tensor, const Box& box, std::uint32_t crc);
/// What `torch.save` writes for a value without tensors, given as pickled.
std::string torch_archive_of(const std::string& value);
void lay_out_torch(Draft& draft, const CheckpointContents& contents);

}  // namespace meshwright
