#include "gui/models/mesh.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "api/reshard.h"
#include "gui/models/memory.h"
#include "model/base/units.h"
#include "model/plan/traffic.h"
#include "model/reshard/description.h"
#include "model/training/description.h"

namespace meshwright::gui {
namespace {

constexpr double kLargestCell = 88;

Colouring finished(Colouring colouring, const std::string& prefix = "") {
  colouring.most = *std::max_element(colouring.values.begin(), colouring.values.end());
  if (!prefix.empty()) {
    for (std::int64_t value = 0; value <= colouring.most; ++value)
      colouring.names.push_back(fmt::format("{} {}", prefix, value));
  }
  if (colouring.names.empty()) colouring.least = *std::min_element(colouring.values.begin(), colouring.values.end());
  return colouring;
}

Colouring by_position(const std::string& title, const std::string& prefix, const std::vector<std::vector<Rank>>& lists,
                      Rank ranks) {
  Colouring colouring{title, std::vector<std::int64_t>(ranks, kNone)};
  for (const std::vector<Rank>& list : lists) {
    for (std::int64_t position = 0; position < std::ssize(list); ++position)
      colouring.values[list[position]] = position;
  }
  return finished(std::move(colouring), prefix);
}

Colouring by_list(const std::string& title, const std::string& prefix, const std::vector<std::vector<Rank>>& lists,
                  Rank ranks) {
  Colouring colouring{title, std::vector<std::int64_t>(ranks, kNone)};
  colouring.cycles = true;
  for (std::int64_t list = 0; list < std::ssize(lists); ++list) {
    for (const Rank rank : lists[list]) colouring.values[rank] = list;
  }
  return finished(std::move(colouring), prefix);
}

void add_training_axes(const Plan& plan, std::vector<Colouring>& all) {
  static const std::pair<const char*, const char*> kAxes[] = {{"pp", "Pipeline stage"},
                                                              {"tp", "Tensor-parallel rank"},
                                                              {"ep", "Expert-parallel rank"},
                                                              {"cp", "Context-parallel rank"},
                                                              {"dp", "Data-parallel rank"}};
  for (const auto& [axis, title] : kAxes) {
    const std::string name = axis;
    const auto group =
        std::find_if(plan.groups.begin(), plan.groups.end(), [&](const Group& g) { return g.name == name; });
    if (group == plan.groups.end()) continue;
    // Whether tokens stay on NVLink is the first thing to see of an MoE layout.
    if (name == "ep") all.insert(all.begin(), by_list("Expert group", "group", group->lists, plan.ranks()));
    all.push_back(by_position(title, name == "pp" ? "stage" : name, group->lists, plan.ranks()));
  }
}

void add_reshard_axes(const Analysis& analysis, CancelToken cancel, std::vector<Colouring>& all) {
  const ReshardJob job = api::reshard_sides(analysis.simulated.job, {cancel});
  const Rank ranks = analysis.plan().ranks();
  Colouring roles{"Role", std::vector<std::int64_t>(ranks), 0, 0, {"source", "destination", "both"}};
  for (const LocalTensor& local : job.src.locals) roles.values[local.rank] |= 1;
  for (const LocalTensor& local : job.dst.locals) roles.values[local.rank] |= 2;
  const bool all_both = std::count(roles.values.begin(), roles.values.end(), 3) == ranks;
  for (std::int64_t& role : roles.values) --role;
  if (!all_both) all.push_back(finished(std::move(roles)));
  for (const auto& [side, name] : {std::pair(&job.src, "Source"), std::pair(&job.dst, "Destination")}) {
    if (side->forms.empty() || !side->forms[0].layout) continue;
    const Mesh& mesh = side->forms[0].layout->mesh;
    for (int axis = 0; axis < std::ssize(mesh.shape); ++axis) {
      const bool named = !mesh.names.empty();
      all.push_back(by_position(fmt::format("{} mesh, axis {}", name, named ? mesh.names[axis] : std::to_string(axis)),
                                named ? mesh.names[axis] : "index", lines_along(mesh, {axis}), ranks));
    }
  }
}

Colouring by_memory(const Analysis& analysis, CancelToken cancel) {
  const Plan& plan = analysis.plan();
  std::vector<std::int64_t> peaks;
  const std::vector<MemoryBar> stages =
      analysis.described<TrainingDescription>() ? memory_bars(analysis, cancel) : std::vector<MemoryBar>();
  for (std::size_t program = 0; program < plan.programs.size(); ++program) {
    cancel.check();
    peaks.push_back(stages.empty() ? peak_memory(plan.programs[program]).total()
                                   : stages[program * stages.size() / plan.programs.size()].total);
  }
  Colouring colouring{"Peak memory"};
  for (const std::int32_t program : plan.program_of_rank) colouring.values.push_back(peaks[program]);
  return finished(std::move(colouring));
}

}  // namespace

std::string Colouring::text(std::int64_t value) const {
  return value < 0 ? "none" : names.empty() ? format_bytes(value) : names[value];
}

std::vector<Colouring> colourings(const Analysis& analysis, CancelToken cancel) {
  std::vector<Colouring> all;
  if (analysis.described<TrainingDescription>()) add_training_axes(analysis.plan(), all);
  if (analysis.described<ReshardDescription>()) add_reshard_axes(analysis, cancel, all);
  all.push_back(finished({"Bytes received", received_bytes(analysis.plan())}));
  all.push_back(by_memory(analysis, cancel));
  return all;
}

std::vector<RankGroup> groups_of(const Analysis& analysis, Rank rank) {
  const Plan& plan = analysis.plan();
  std::vector<RankGroup> groups;
  for (GroupId id = 0; id < std::ssize(plan.groups); ++id) {
    if (analysis.traced.membership.find(id, rank) == nullptr) continue;
    const std::vector<Rank>& members = analysis.traced.membership.members(id, rank);
    const std::set<Rank> all(members.begin(), members.end());
    const auto covers = [&](const RankGroup& known) {
      const auto inside =
          std::count_if(known.members->begin(), known.members->end(), [&](Rank r) { return all.contains(r); });
      // A pipeline's links are pairs within its own group, and add nothing to it.
      return known.name == plan.groups[id].name && inside == std::ssize(all) &&
             (all.size() == 2 || all.size() == known.members->size());
    };
    if (std::any_of(groups.begin(), groups.end(), covers)) continue;
    std::set<int> nodes, domains;
    for (const Rank member : members) {
      nodes.insert(analysis.cluster().node_of(member));
      domains.insert(analysis.domain_of(member));
    }
    groups.push_back({plan.groups[id].name, &members, static_cast<int>(nodes.size()), domains.size() > 1});
  }
  for (RankGroup& group : groups) {
    group.is_part = std::ranges::any_of(groups, [&](const RankGroup& whole) {
      return whole.name == group.name && whole.members->size() > group.members->size();
    });
  }
  std::ranges::stable_sort(groups, {},
                           [](const RankGroup& group) { return std::pair(group.is_part, group.uses_network); });
  return groups;
}

MeshGrid::MeshGrid(Rank ranks, int devices_per_node, int nodes_per_rack, double width, double height)
    : per_node(std::min(ranks, devices_per_node)),
      nodes((ranks + per_node - 1) / per_node),
      per_rack(std::min(nodes, nodes_per_rack)),
      racks((nodes + per_rack - 1) / per_rack) {
  across = per_node <= 2    ? per_node
           : per_node <= 4  ? 2
           : per_node <= 16 ? 4
                            : static_cast<int>(std::ceil(std::sqrt(per_node)));
  down = (per_node + across - 1) / across;
  rack_across = static_cast<int>(std::ceil(std::sqrt(per_rack)));
  if (per_rack % rack_across != 0 && per_rack % (rack_across + 1) == 0) ++rack_across;
  rack_down = (per_rack + rack_across - 1) / rack_across;
  for (cell = kLargestCell; cell > 0.05; cell = cell > 3 ? cell - 1 : cell * 0.9) {
    padding = cell >= 14 ? std::min(8.0, std::floor(cell / 6)) : 0;
    gap = cell >= 3 ? std::clamp(std::floor(cell / 3.5), 1.0, 14.0) : 0;
    caption = cell >= 14 && across * cell >= 52 ? 16 : 0;
    if (per_rack > 1) {
      node_gap = cell >= 5 ? std::ceil(gap / 2) : 0;
      rack_padding = cell >= 5 ? gap + 1 : 0;
      rack_caption = cell >= 7 && rack_width() >= 52 ? 16 : 0;
      gap += cell >= 3 ? 2 : 0;
    }
    columns = std::clamp(static_cast<int>((width + gap) / (rack_width() + gap)), 1, racks);
    // Axes are mostly powers of two, and then line up in rows and columns.
    if (columns < racks && columns > 3) columns -= columns % (columns >= 16 ? 8 : columns >= 8 ? 4 : 2);
    const int rows = (racks + columns - 1) / columns;
    if (rack_width() <= width && rows * (rack_height() + gap) - gap <= height) break;
  }
}

std::pair<double, double> MeshGrid::rack_at(int rack) const {
  const int row = rack / columns;
  return {rack % columns * (rack_width() + gap), row * (rack_height() + gap)};
}

std::pair<double, double> MeshGrid::node_at(int node) const {
  const auto [x, y] = rack_at(node / per_rack);
  const int place = node % per_rack, row = place / rack_across;
  return {x + rack_padding + place % rack_across * (node_width() + node_gap),
          y + rack_padding + rack_caption + row * (node_height() + node_gap)};
}

std::pair<double, double> MeshGrid::cell_at(Rank rank) const {
  const auto [x, y] = node_at(rank / per_node);
  const int device = rank % per_node, row = device / across;
  return {x + padding + device % across * cell, y + padding + caption + row * cell};
}

}  // namespace meshwright::gui
