#pragma once

#include <cstdint>
#include <vector>

#include "model/checkpoint/load/job.h"

namespace meshwright {

/// A box of a chunk that one rank reads, as one range of the file.
struct Piece {
  TensorId tensor = 0;
  const Chunk* chunk = nullptr;
  Box box;
  Interval extent;  // in the file
  /// The destination shards that take some of it: indices into the tensor's ShardSet.
  std::vector<std::int32_t> wanters;
  Rank reader = 0;
};

/// Cuts what the destination needs of the checkpoint into pieces of at most `most_bytes`. Chunks are cut only along
/// their outermost dims, and there wherever the destination is, so that most pieces have one wanter.
std::vector<Piece> cut_pieces(const LoadJob& job, const std::vector<ShardSet>& dst, std::int64_t most_bytes,
                              CancelToken cancel);

/// Gives each piece a reader that sees its file. Ranks read equal bytes as far as what they see allows, and within
/// that, what they want themselves. Each run of `domain_size` ranks shares fast links.
void choose_readers(const LoadJob& job, const std::vector<ShardSet>& dst, int domain_size, std::vector<Piece>& pieces);

}  // namespace meshwright
