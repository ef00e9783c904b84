#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "gui/models/traffic_matrix.h"
#include "gui/views/view.h"
#include "model/base/units.h"
#include "sim/kinds/collective.h"

namespace meshwright::gui {
namespace {

constexpr int kMostBlocks = 64;
constexpr double kRow = 20;
constexpr std::size_t kMostCommunications = 6;

struct TrafficData {
  TrafficData(const SharedAnalysis& shared, CancelToken cancel)
      : analysis(shared), matrix(shared->traced, kMostBlocks, cancel) {
    // Each kind's busiest link leads, or many alike would push the other kinds out of sight.
    std::set<std::string> kinds;
    for (const Explanation::Link& link : shared->explanation().links) {
      const bool leads = kinds.insert(link.kind).second;
      links.insert(leads ? links.begin() + std::ssize(kinds) - 1 : links.end(), &link);
    }
  }

  SharedAnalysis analysis;
  TrafficMatrix matrix;
  std::vector<const Explanation::Link*> links;
};

/// Who sends to whom, how loaded the links are, and what limits each kind of communication.
class TrafficView : public TimeView {
 public:
  explicit TrafficView(Workspace& workspace) : TimeView(workspace, "traffic") {}

  Precedence precedence() const override { return Precedence::kAnyPlan; }

 private:
  void forget() override { data_.reset(); }
  void refresh(const SharedAnalysis& analysis) override { derive(data_, analysis); }

  const TrafficMatrix& matrix() const { return data_->matrix; }
  const Explanation& explanation() const { return data_->analysis->explanation(); }

  void draw(Scene& scene) override {
    std::optional<QRectF> area = begin(scene, data_ != nullptr);
    if (!area) return;
    if (matrix().most == 0 && explanation().links.empty())
      return scene.message(
          *area, "No traffic",
          "Nothing crosses a link. Spread the job over more ranks, or give a pipeline its activation_bytes.");
    if (matrix().most > 0)
      draw_matrix(scene, cut_left(*area, std::min(area->height() - 10, area->width() * 0.42)).adjusted(0, 0, -24, 0));
    const auto* sweep = data_->analysis->predicted<CollectiveFigures>();
    const auto rows = static_cast<double>(std::min(explanation().communications.size(), kMostCommunications));
    if (sweep != nullptr && sweep->results.size() > 1) {
      draw_sweep(scene, cut_top(*area, area->height() * 0.55), sweep->results);
    } else if (rows > 0) {
      draw_communications(scene, cut_top(*area, 48 + kRow * rows));
    }
    cut_top(*area, 14);
    if (!explanation().links.empty()) draw_links(scene, *area);
  }

  void draw_matrix(Scene& scene, QRectF area) {
    const RankBlocks& blocks = matrix().blocks;
    std::vector<LegendEntry> entries;
    for (const std::string& group : matrix().groups) entries.push_back({group, colour_of(group)});
    scene.heading(area, "Rank to rank", blocks.width > 1 ? fmt::format("in blocks of {}", blocks.width) : "", entries);
    const double gutter = std::max(24.0, scene.width_of(std::to_string(blocks.ranks), muted()) + 8);
    const double cell = std::min(std::min(area.width() - gutter, area.height() - 54) / blocks.count, 72.0);
    const QRectF grid(area.left() + gutter, area.top(), std::round(cell * blocks.count),
                      std::round(cell * blocks.count));
    const auto edge = [&](int block) { return std::round(block * cell); };
    scene.fill(grid, theme().panel);
    const Rank chosen = workspace_.selection().rank;
    if (chosen >= 0 && chosen < blocks.ranks) {
      scene.fill({grid.left(), grid.top() + edge(blocks.of(chosen)), grid.width(), cell}, theme().tint);
      scene.fill({grid.left() + edge(blocks.of(chosen)), grid.top(), cell, grid.height()}, theme().tint);
    }
    for (int from = 0; from < blocks.count; ++from) {
      for (int to = 0; to < blocks.count; ++to) {
        const double seam = cell >= 8 ? 1 : 0;
        draw_cell(scene,
                  QRectF(grid.topLeft() + QPointF(edge(to), edge(from)),
                         grid.topLeft() + QPointF(edge(to + 1) - seam, edge(from + 1) - seam)),
                  from, to);
      }
    }
    int stride = 1;
    while (stride * cell < gutter + 4) stride *= 2;
    for (int block = 0; block < blocks.count; block += stride) {
      const std::string first = std::to_string(block * blocks.width);
      scene.text({area.left(), grid.top() + edge(block), gutter - 5, cell}, first, muted(Qt::AlignRight, 10));
      scene.text({grid.left() + edge(block) + cell / 2 - 25, grid.bottom() + 2, 50, 14}, first,
                 muted(Qt::AlignHCenter, 10));
    }
    scene.paragraph({area.left(), grid.bottom() + 22, area.width(), 32},
                    fmt::format("Rows send, columns receive; collectives count as rings. The strongest colour is {} a "
                                "step; fainter is less, on a log scale.",
                                format_bytes(std::llround(matrix().most))),
                    muted());
    const auto block_at = [=, count = blocks.count](double offset) {
      return std::clamp(static_cast<int>(offset / cell), 0, count - 1);
    };
    scene.add(
        {.area = grid,
         .id = "matrix",
         .tip =
             [=, this](QPointF point) {
               return describe(block_at(point.y() - grid.top()), block_at(point.x() - grid.left()));
             },
         .click = [=, this](
                      QPointF point) { workspace_.select(block_at(point.y() - grid.top()) * matrix().blocks.width); }});
  }

  void draw_cell(Scene& scene, const QRectF& box, int from, int to) const {
    const double bytes = matrix().bytes(from, to);
    if (bytes <= 0) return;
    std::size_t largest = 0;
    for (std::size_t group = 0; group < matrix().groups.size(); ++group) {
      if (matrix().bytes(group, from, to) > matrix().bytes(largest, from, to)) largest = group;
    }
    const QColor colour =
        faded(colour_of(matrix().groups[largest]), std::max(0.4, 1 + 0.16 * std::log10(bytes / matrix().most)));
    scene.fill(box, colour);
    if (box.width() >= 40) scene.label(box, format_bytes(std::llround(bytes)), ink_on(colour), 10);
  }

  std::string describe(int from, int to) const {
    std::string text = fmt::format("From rank {} to {}", matrix().blocks.name(from), matrix().blocks.name(to));
    for (std::size_t group = 0; group < matrix().groups.size(); ++group) {
      if (const double bytes = matrix().bytes(group, from, to); bytes > 0)
        text += fmt::format("\n{}: {}", matrix().groups[group], format_bytes(std::llround(bytes)));
    }
    return matrix().bytes(from, to) > 0 ? text : text + ": nothing";
  }

  void draw_communications(Scene& scene, QRectF area) const {
    scene.heading(area, "Communication", "what holds the step up most comes first");
    const auto draw_row = [&](const std::array<std::string, 5>& cells, TextStyle style) {
      QRectF row = cut_top(area, kRow);
      const double width = row.width();
      scene.text(cut_left(row, width * 0.27).adjusted(15, 0, -6, 0), cells[0], style);
      scene.text(cut_left(row, width * 0.19).adjusted(0, 0, -6, 0), cells[1], style);
      scene.text(cut_left(row, width * 0.28), cells[2], style);
      style.align = Qt::AlignRight;
      scene.text(cut_left(row, width * 0.13), cells[3], style);
      scene.text(row, cells[4], style);
    };
    draw_row({"", "algorithm", "limited by", "largest", "critical"}, muted());
    for (const Explanation::Communication& each : explanation().communications) {
      if (area.height() < kRow) break;
      scene.fill({area.left(), area.top() + 5, 10, 10}, colour_of(each.group), 2);
      scene.add({.area = {area.topLeft(), QSizeF(area.width(), kRow)},
                 .tip = says(fmt::format("{} {}, by {}\nlimited by {}{}\n{} of them; the longest takes {}", each.group,
                                         each.op, each.algorithm, each.limit,
                                         each.contended ? ", shared with other traffic" : "", format_count(each.count),
                                         format_seconds(each.longest_s)))});
      draw_row({each.group + " " + each.op, each.algorithm, each.limit, format_bytes(each.bytes),
                each.critical_s > 0 ? format_seconds(each.critical_s) : "hidden"},
               {});
    }
  }

  void draw_sweep(Scene& scene, QRectF area, const std::vector<CollectiveResult>& rows) const {
    std::vector<LegendEntry> entries;
    double most = 1;
    const auto entry_of = [&](const CollectiveResult& row) {
      return std::find_if(entries.begin(), entries.end(),
                          [&](const LegendEntry& e) { return e.name == row.algorithm; });
    };
    for (const CollectiveResult& row : rows) {
      most = std::max(most, 1.05 * row.busbw.value_or(0));
      if (entry_of(row) == entries.end()) entries.push_back({row.algorithm, series_colour(std::ssize(entries))});
    }
    scene.heading(area, "Bus bandwidth", "by message size", entries);
    const QRectF plot = area.adjusted(66, 4, 0, -18);
    scene.y_axis(plot, 0, most, Unit::kBytesPerSecond);
    const double pitch = plot.width() / static_cast<double>(rows.size());
    const int stride = static_cast<int>(std::ceil(56 / pitch));
    for (int at = 0; at < std::ssize(rows); ++at) {
      const CollectiveResult& row = rows[at];
      const QRectF slot(plot.left() + at * pitch, plot.top(), pitch, plot.height());
      const std::string size = format_bytes(row.bytes);
      scene.fill(
          slot.adjusted(pitch * 0.14, std::min(plot.height() - 2, (1 - row.busbw.value_or(0) / most) * plot.height()),
                        -pitch * 0.14, 0),
          entry_of(row)->colour, 2);
      if (at % stride == 0)
        scene.text({slot.center().x() - 30, plot.bottom() + 2, 60, 16}, size, muted(Qt::AlignHCenter, 10));
      scene.add(
          {.area = slot,
           .tip = says(fmt::format("{} in {}\nbus bandwidth {}\n{}, limited by {}", size, format_seconds(row.time_s),
                                   format_bytes_per_second(row.busbw.value_or(0)), row.algorithm, row.limit))});
    }
  }

  void draw_links(Scene& scene, QRectF area) {
    constexpr double kNames = 200, kMeans = 46;
    const std::vector<const Explanation::Link*>& links = data_->links;
    scene.heading(area, "Link load", "over the step, and its mean",
                  {{"10%", load_colour(0.1)}, {"50%", load_colour(0.5)}, {"100% of capacity", load_colour(1)}});
    const auto count = static_cast<double>(links.size());
    const double pitch = std::clamp(std::floor((area.height() - 20) / count), 17.0, 30.0);
    area.setHeight(std::min(std::floor((area.height() - 20) / pitch), count) * pitch);
    const auto first = static_cast<std::size_t>(std::ceil(scrolled(scene, area, pitch * count) / pitch));
    begin_time_plot(scene, area.adjusted(kNames, 0, -kMeans, 0));
    for (std::size_t at = first; at < links.size() && area.height() >= pitch; ++at) {
      const Explanation::Link& link = *links[at];
      QRectF row = cut_top(area, pitch), name = cut_left(row, kNames).adjusted(0, 0, -8, 0);
      scene.add(
          {.area = name,
           .tip = says(fmt::format("{}\n{} at {}\n{} with this load", link.name, format_bytes(std::llround(link.bytes)),
                                   format_bytes_per_second(link.capacity), format_count(link.alike, "link")))});
      if (link.alike > 1)
        cut_right(name, scene.text(name, "×" + format_count(link.alike), muted(Qt::AlignRight, 10)) + 4);
      scene.text(name, link.name, {.size = 11});
      scene.text(cut_right(row, kMeans), format_percent(link.bytes / link.capacity / data_->analysis->time_s()),
                 muted(Qt::AlignRight));
      for (int bin = 0; bin < std::ssize(link.load); ++bin) {
        const double left = std::round(x_of(bin * explanation().bin_s)),
                     right = std::round(x_of((bin + 1) * explanation().bin_s));
        if (link.load[bin] > 0)
          scene.fill(QRectF(left, row.top() + 1, right - left, pitch - 3) & row, load_colour(link.load[bin]));
      }
    }
    finish_time_plot(scene);
  }

  static QColor load_colour(double share) {
    return faded(theme().accent, 0.15 + 0.85 * std::sqrt(std::clamp(share, 0.0, 1.0)));
  }

  std::shared_ptr<const TrafficData> data_;
};

}  // namespace

View* make_traffic_view(Workspace& workspace) { return new TrafficView(workspace); }

}  // namespace meshwright::gui
