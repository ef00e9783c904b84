#include <QBoxLayout>
#include <QComboBox>
#include <QKeyEvent>
#include <algorithm>
#include <cmath>

#include "gui/app/strings.h"
#include "gui/models/mesh.h"
#include "gui/views/view.h"
#include "model/base/units.h"

namespace meshwright::gui {
namespace {

constexpr double kPanelWidth = 236;
constexpr std::size_t kMostGroupsListed = 5;

struct MeshData {
  MeshData(const SharedAnalysis& shared, CancelToken cancel) : analysis(shared), all(colourings(*shared, cancel)) {}

  SharedAnalysis analysis;
  std::vector<Colouring> all;
};

bool is_categorical(const Colouring& colouring) { return !colouring.names.empty() && colouring.most < kSeriesColours; }

QColor colour_for(const Colouring& colouring, std::int64_t value) {
  if (value < 0) return theme().line;
  if (is_categorical(colouring) || colouring.cycles) return series_colour(value % kSeriesColours);
  const auto range = static_cast<double>(colouring.most - colouring.least);
  return ramp_colour(range > 0 ? static_cast<double>(value - colouring.least) / range : 0.35);
}

/// GPUs in their nodes and racks.
class MeshView : public View {
 public:
  explicit MeshView(Workspace& workspace) : View(workspace, "mesh") {
    choice_->setObjectName("colouring");
    choice_->setSizeAdjustPolicy(QComboBox::AdjustToContents);
    add_tool("Colour by", choice_);
    tools()->addStretch();
    connect(choice_, &QComboBox::currentIndexChanged, this, [this] { changed(); });
  }

 private:
  void forget() override {
    data_.reset();
    choice_->clear();
  }

  void refresh(const SharedAnalysis& analysis) override {
    derive(data_, analysis, [this] {
      const QString chosen = choice_->currentText();
      choice_->clear();
      for (const Colouring& colouring : data_->all) choice_->addItem(qt(colouring.title));
      choice_->setCurrentIndex(std::max(0, choice_->findText(chosen)));
    });
  }

  const Analysis& analysis() const { return *data_->analysis; }
  const Colouring& colouring() const { return data_->all[choice_->currentIndex()]; }
  Rank selected() const {
    return analysis().traced.has(workspace_.selection().rank) ? workspace_.selection().rank : kNone;
  }

  void draw(Scene& scene) override {
    std::optional<QRectF> area = begin(scene, data_ != nullptr);
    if (!area) return;
    const std::vector<RankGroup> groups = groups_of(analysis(), std::max(selected(), 0));
    draw_panel(scene, cut_right(*area, kPanelWidth), groups);
    cut_right(*area, 18);
    draw_heading(scene, *area, groups);
    grid_.emplace(analysis().plan().ranks(), analysis().cluster().devices_per_node, analysis().domain_nodes(),
                  area->width(), area->height());
    origin_ = area->topLeft();
    draw_racks(scene);
    draw_nodes(scene);
    draw_cells(scene, groups);
    scene.add({.area = *area,
               .tip = [this](QPointF point) { return describe(rank_at(point)); },
               .click = [this](QPointF point) { workspace_.select(rank_at(point)); }});
    scene.add({.area = cell_of(0), .id = "rank 0", .tip = says(describe(0)), .click = [this](QPointF) {
                 workspace_.select(0);
               }});
  }

  void draw_heading(Scene& scene, QRectF& area, const std::vector<RankGroup>& groups) const {
    const Colouring& shown = colouring();
    const Rank ranks = analysis().plan().ranks();
    std::vector<LegendEntry> entries;
    const std::int64_t stops = is_categorical(shown) ? shown.most : shown.most > shown.least ? 4 : 0;
    for (std::int64_t stop = 0; stop <= stops; ++stop) {
      const std::int64_t value = shown.least + (shown.most - shown.least) * stop / std::max<std::int64_t>(stops, 1);
      entries.push_back({shown.text(value), colour_for(shown, value)});
    }
    if (shown.cycles && !is_categorical(shown))
      entries = {{format_count(shown.most + 1, "group") + ", in repeating colours", colour_for(shown, 0)}};
    if (selected() != kNone) entries = {{fmt::format("rank {}", selected()), theme().text}};
    for (std::size_t at = 0; selected() != kNone && at < std::min(groups.size(), kMostGroupsListed); ++at) {
      const std::string name = "its " + groups[at].name + " group";
      if (!groups[at].is_part && name != entries.back().name) entries.push_back({name, colour_of(groups[at].name)});
    }
    std::string place = "in " + format_count(analysis().cluster().node_of(ranks - 1) + 1, "node");
    if (analysis().domain_nodes() > 1)
      place += " of " + format_count(analysis().domain_of(ranks - 1) + 1, "NVLink rack");
    scene.heading(area, format_count(ranks, "rank"), place, entries);
  }

  QRectF node_box(int node) const {
    const auto [x, y] = grid_->node_at(node);
    return {origin_ + QPointF(x, y), QSizeF(grid_->node_width(), grid_->node_height())};
  }

  QRectF cell_of(Rank rank) const {
    const auto [x, y] = grid_->cell_at(rank);
    return {origin_ + QPointF(x, y), QSizeF(grid_->cell, grid_->cell)};
  }

  Rank rank_at(QPointF point) const {
    const QPointF inside = point - origin_;
    const int column = static_cast<int>(inside.x() / (grid_->rack_width() + grid_->gap));
    const int rack = static_cast<int>(inside.y() / (grid_->rack_height() + grid_->gap)) * grid_->columns + column;
    const int size = grid_->per_rack * grid_->per_node;
    for (Rank rank = rack * size; rank < std::min((rack + 1) * size, analysis().plan().ranks()); ++rank) {
      if (cell_of(rank).contains(point)) return rank;
    }
    return kNone;
  }

  std::string describe(Rank rank) const {
    if (rank == kNone) return "";
    std::string text = fmt::format("Rank {}, on node {}", rank, analysis().cluster().node_of(rank));
    if (analysis().domain_nodes() > 1) text += fmt::format(" in rack {}", analysis().domain_of(rank));
    for (const Colouring& each : data_->all) text += fmt::format("\n{}: {}", each.title, each.text(each.values[rank]));
    return text;
  }

  void draw_racks(Scene& scene) const {
    for (int rack = 0; rack < grid_->racks && grid_->rack_padding > 0; ++rack) {
      const auto [x, y] = grid_->rack_at(rack);
      const QRectF box(origin_ + QPointF(x, y), QSizeF(grid_->rack_width(), grid_->rack_height()));
      scene.outline(box, theme().muted, 1, 4);
      if (grid_->rack_caption > 0)
        scene.text({box.left() + grid_->rack_padding + 1, box.top() + 2, box.width(), grid_->rack_caption},
                   fmt::format("rack {}", rack), muted());
    }
  }

  void draw_nodes(Scene& scene) const {
    for (int node = 0; node < grid_->nodes && grid_->padding > 0; ++node) {
      const QRectF box = node_box(node);
      scene.fill(box, theme().panel, 5);
      scene.outline(box, theme().line, 1, 5);
      if (grid_->caption > 0)
        scene.text({box.left() + grid_->padding + 2, box.top() + grid_->padding - 1, box.width(), grid_->caption},
                   fmt::format("node {}", node), muted(Qt::AlignLeft, 10));
    }
  }

  void draw_cells(Scene& scene, const std::vector<RankGroup>& groups) const {
    const Colouring& shown = colouring();
    // With a rank selected, its groups take their own colours and the rest recede.
    std::vector<const RankGroup*> group_of(shown.values.size());
    for (auto group = groups.rbegin(); selected() != kNone && group != groups.rend(); ++group) {
      for (const Rank member : *group->members) group_of[member] = &*group;
    }
    const double seam = grid_->cell >= 30   ? 1.5
                        : grid_->cell >= 14 ? 1
                                            : 0,
                 radius = grid_->cell >= 14 ? grid_->cell / 9 : 0;
    for (Rank rank = 0; rank < std::ssize(shown.values); ++rank) {
      QColor colour = colour_for(shown, shown.values[rank]);
      if (selected() != kNone)
        colour = rank == selected()          ? theme().text
                 : group_of[rank] != nullptr ? colour_of(group_of[rank]->name)
                                             : theme().line;
      const double trim = seam == 0 && grid_->cell >= 6 ? 1 : seam;
      const QRectF cell = cell_of(rank).adjusted(seam, seam, -trim, -trim);
      scene.fill(cell, colour, radius);
      const bool recedes = selected() != kNone && group_of[rank] == nullptr && rank != selected();
      if (grid_->cell >= 20)
        scene.label(cell, std::to_string(rank), recedes ? theme().muted : ink_on(colour), grid_->cell >= 44 ? 13 : 10);
    }
    if (selected() != kNone && grid_->cell < 14)
      scene.outline(cell_of(selected()).adjusted(-4, -4, 4, 4), theme().text, 1.5, 8);
  }

  void draw_panel(Scene& scene, QRectF panel, const std::vector<RankGroup>& groups) const {
    scene.fill(panel, theme().panel, 6);
    panel.adjust(14, 10, -12, -8);
    const Rank rank = std::max(selected(), 0);
    const Cluster& cluster = analysis().cluster();
    scene.text(cut_top(panel, 22), fmt::format("Rank {}", rank), {.size = 13, .bold = true});
    scene.text(cut_top(panel, 17), fmt::format("node {}, {}", cluster.node_of(rank), cluster.device.name), muted());
    cut_top(panel, 6);
    for (const Colouring& each : data_->all) {
      QRectF row = cut_top(panel, 19);
      cut_right(row, scene.text(row, each.text(each.values[rank]), {.align = Qt::AlignRight}) + 6);
      scene.text(row, each.title, muted(Qt::AlignLeft, 12));
    }
    const std::string_view hint =
        selected() == kNone ? "Click a GPU to see its groups." : "Arrow keys move; Esc clears.";
    scene.text(cut_bottom(panel, 18), hint, muted());
    cut_top(panel, 10);
    for (std::size_t at = 0; at < std::min(groups.size(), kMostGroupsListed) && panel.height() >= 52; ++at) {
      const RankGroup& group = groups[at];
      QRectF entry = cut_top(panel, 55).adjusted(0, 0, 0, -7);
      scene.fill(cut_left(entry, 12).adjusted(0, 2, -8, 0), colour_of(group.name), 2);
      scene.text(cut_top(entry, 17),
                 fmt::format("{} {} of {}", group.name, group.is_part ? "subgroup" : "group",
                             format_count(std::ssize(*group.members))),
                 {.bold = true});
      scene.text(cut_top(entry, 16), "ranks " + short_ranks(*group.members), muted());
      scene.text(entry,
                 group.nodes == 1 ? "inside one node"
                                  : fmt::format("{}, over {}", format_count(group.nodes, "node"),
                                                group.uses_network ? "the network" : "NVLink"),
                 muted());
    }
  }

  void keyPressEvent(QKeyEvent* event) override {
    const int key = event->key();
    if (!data_ || !grid_ || key < Qt::Key_Left || key > Qt::Key_Down) return View::keyPressEvent(event);
    const int step = key == Qt::Key_Left || key == Qt::Key_Right
                         ? 1
                         : grid_->per_node * (grid_->per_rack > 1 ? grid_->rack_across : grid_->columns);
    const Rank next = selected() == kNone ? 0 : selected() + (key == Qt::Key_Left || key == Qt::Key_Up ? -step : step);
    if (analysis().traced.has(next)) workspace_.select(next);
  }

  QComboBox* choice_ = new QComboBox;
  std::shared_ptr<const MeshData> data_;
  std::optional<MeshGrid> grid_;
  QPointF origin_;
};

}  // namespace

View* make_mesh_view(Workspace& workspace) { return new MeshView(workspace); }

}  // namespace meshwright::gui
