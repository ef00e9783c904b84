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
  /// The values have no order, so colours may repeat.
  bool cycles = false;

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
  /// A larger group has its name, as when DeepEP sends between nodes and then within each.
  bool is_part = false;
};
/// Each distinct group that the rank is in, the most local first and the parts last.
std::vector<RankGroup> groups_of(const Analysis& analysis, Rank rank);

/// Racks in rows, each a grid of its nodes, and each node a grid of its GPUs, as large as an area allows. Where NVLink
/// ends at the node, a rack is one node.
struct MeshGrid {
  MeshGrid(Rank ranks, int devices_per_node, int nodes_per_rack, double width, double height);

  double node_width() const { return across * cell + 2 * padding; }
  double node_height() const { return down * cell + 2 * padding + caption; }
  double rack_width() const { return rack_across * (node_width() + node_gap) - node_gap + 2 * rack_padding; }
  double rack_height() const {
    return rack_down * (node_height() + node_gap) - node_gap + 2 * rack_padding + rack_caption;
  }
  /// The top left corners.
  std::pair<double, double> rack_at(int rack) const;
  std::pair<double, double> node_at(int node) const;
  std::pair<double, double> cell_at(Rank rank) const;

  int per_node;
  int nodes;
  int per_rack;
  int racks;
  int across = 1, down = 1;            // GPUs in a node
  int rack_across = 1, rack_down = 1;  // nodes in a rack
  int columns = 1;                     // racks in a row
  double cell = 0;
  double padding = 0, rack_padding = 0;
  double gap = 0, node_gap = 0;          // between racks, and within one
  double caption = 0, rack_caption = 0;  // room for a name
};

}  // namespace meshwright::gui
