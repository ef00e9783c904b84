#pragma once

#include <map>
#include <string>
#include <vector>

#include "api/reshard.h"
#include "gui/models/traffic_matrix.h"

namespace meshwright::gui {

/// A rectangle of a tensor, and every rank that holds it.
struct Tile {
  Interval rows;
  Interval columns;
  std::vector<Rank> ranks;
};

/// The two dims that a picture shows; kNone where the tensor has too few. The others are taken at index 0.
struct ShownDims {
  int rows = kNone;
  int columns = kNone;
};

/// The dims that either side cuts, where it can.
ShownDims telling_dims(const ReshardJob& job, TensorId tensor);
std::vector<Tile> tiles_of(const Arrangement& side, TensorId tensor, ShownDims dims);

/// What all ranks can do at once, before any goes on.
struct ReshardStep {
  std::string title;  // "all_gather", "send and receive", "local copies"
  /// Bytes, by the blocks of the sender and the receiver.
  std::map<std::pair<int, int>, double> arrows;
  /// The blocks that work on their own memory.
  std::vector<int> local;
  OpRef example;
};
std::vector<ReshardStep> reshard_steps(const TracedPlan& traced, const RankBlocks& blocks, CancelToken cancel);

}  // namespace meshwright::gui
