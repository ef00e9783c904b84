#pragma once

#include <string>
#include <vector>

#include "gui/models/analysis.h"

namespace meshwright::gui {

/// Neighbouring ranks in equal blocks, so that a picture of many ranks stays legible.
struct RankBlocks {
  RankBlocks(Rank all_ranks, int most_blocks);

  int of(Rank rank) const { return rank / width; }
  std::vector<Rank> ranks_in(int block) const;
  /// "5", or "8-15"
  std::string name(int block) const;

  Rank ranks;
  int width = 1;
  int count;
};

/// The bytes that a step sends from rank to rank. A collective counts as a ring, and an all-to-all as direct sends.
struct TrafficMatrix {
  TrafficMatrix(const TracedPlan& traced, int most_blocks, CancelToken cancel);

  double bytes(int from, int to) const;
  double bytes(std::size_t group, int from, int to) const { return cells[group][from * blocks.count + to]; }

  RankBlocks blocks;
  /// Names of groups, and the matrix of each.
  std::vector<std::string> groups;
  std::vector<std::vector<double>> cells;
  double most = 0;
};

}  // namespace meshwright::gui
