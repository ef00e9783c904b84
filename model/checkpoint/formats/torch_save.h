#pragma once

#include <optional>

#include "model/checkpoint/checkpoint.h"

/// Checkpoints made of whole `torch.save` files. Each reader gives nothing if the folder holds none of its kind.
/// Optimiser state is named as in our own saves: optimizer.<parameter>.exp_avg.
namespace meshwright {

/// The one file that was named, or pytorch_model.bin, or its shards.
std::optional<Checkpoint> index_torch_save(Folder& folder);
/// verl's FSDP files, one a rank, which hold DTensors or ShardedTensors.
std::optional<Checkpoint> index_verl(Folder& folder);
/// DeepSpeed's ZeRO files of any stage. The weights are the float32 masters.
std::optional<Checkpoint> index_deepspeed(Folder& folder);

}  // namespace meshwright
