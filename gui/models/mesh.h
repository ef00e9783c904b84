#pragma once

#include <string>
#include <vector>

#include "gui/models/analysis.h"

namespace meshwright::gui {

/// A way to colour the ranks.
struct Colouring {
  std::string title;
  /// By rank; negative where it does not apply.
  std::vector<std::int64_t> values;
  std::int64_t least = 0;
  std::int64_t most = 0;
  /// One for each value from 0; none where the values are bytes.
  std::vector<std::string> names;

  std::string text(std::int64_t value) const;
};

/// The most telling first: mesh axes and stages, then memory and traffic.
std::vector<Colouring> colourings(const Analysis& analysis, CancelToken cancel);

/// Ranks that communicate together.
struct RankGroup {
  std::string name;
  const std::vector<Rank>* members = nullptr;
  int nodes = 0;
  bool uses_network = false;
};
/// Each distinct group that the rank is in, the most local first.
std::vector<RankGroup> groups_of(const Analysis& analysis, Rank rank);

/// Nodes in rows, each a small grid of its GPUs, as large as an area allows.
struct MeshGrid {
  MeshGrid(Rank ranks, int devices_per_node, double width, double height);

  double node_width() const { return across * cell + 2 * padding; }
  double node_height() const { return down * cell + 2 * padding + caption; }
  /// The top left corners.
  std::pair<double, double> node_at(int node) const;
  std::pair<double, double> cell_at(Rank rank) const;

  int per_node;
  int nodes;
  int across = 1;  // GPUs in a node's row
  int down = 1;
  int columns = 1;  // nodes in a row
  double cell = 0;
  double padding = 0;
  double gap = 0;
  double caption = 0;  // room for the node's name
};

}  // namespace meshwright::gui
