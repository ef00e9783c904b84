#include <algorithm>
#include <cmath>

#include "gui/models/memory.h"
#include "gui/views/view.h"
#include "model/base/units.h"

namespace meshwright::gui {
namespace {

constexpr double kGutter = 62;
constexpr BufferKind kStackOrder[] = {BufferKind::kParameter, BufferKind::kGradient, BufferKind::kOptimizer,
                                      BufferKind::kInput,     BufferKind::kOutput,   BufferKind::kActivation,
                                      BufferKind::kScratch};

struct MemoryData {
  MemoryData(const SharedAnalysis& shared, CancelToken cancel) : analysis(shared), bars(memory_bars(*shared, cancel)) {}

  const MemoryBar& fullest() const {
    return *std::max_element(bars.begin(), bars.end(),
                             [](const MemoryBar& a, const MemoryBar& b) { return a.total < b.total; });
  }

  SharedAnalysis analysis;
  std::vector<MemoryBar> bars;
};

void draw_whisker(Scene& scene, double x, double low, double high) {
  scene.line({x, low}, {x, high}, theme().text, 1);
  for (const double y : {low, high}) scene.line({x - 5, y}, {x + 5, y}, theme().text, 1);
}

/// Each stage's peak against the device's capacity, and one rank's memory over the step.
class MemoryView : public TimeView {
 public:
  explicit MemoryView(Workspace& workspace) : TimeView(workspace, "memory") {
    connect(&workspace, &Workspace::selected, this, [this] { follow_selection(); });
  }

 private:
  struct Shown {
    SharedAnalysis analysis;
    Rank rank;
    MemoryHistory history;
  };

  void forget() override {
    tracer_.cancel();
    data_.reset();
    shown_.reset();
  }

  void refresh(const SharedAnalysis& analysis) override {
    derive(data_, analysis, [this] {
      wanted_ = kNone;
      follow_selection();
    });
  }

  void showEvent(QShowEvent* event) override {
    TimeView::showEvent(event);
    follow_selection();
  }

  void follow_selection() {
    if (!data_ || !isVisible()) return;
    const Rank chosen = workspace_.selection().rank,
               rank = data_->analysis->traced.has(chosen) ? chosen : data_->fullest().rank;
    if (std::exchange(wanted_, rank) == rank) return;
    tracer_.start(
        [analysis = data_->analysis, rank](CancelToken) {
          return Shown{analysis, rank, MemoryHistory(analysis->traced, rank)};
        },
        [this](Shown shown) {
          shown_ = std::move(shown);
          inspect(shown_->history.peak());
        },
        on_failure());
  }

  void inspect(const MemoryHistory::Sample& sample) {
    moment_ = sample;
    live_ = shown_->history.live_at(sample);
    changed();
  }

  void draw(Scene& scene) override {
    std::optional<QRectF> area = begin(scene, data_ && shown_);
    if (!area) return;
    if (data_->fullest().total == 0)
      return scene.message(*area, "No device memory", "This plan's ops hold no buffers on a device.");
    QRectF upper = cut_top(*area, area->height() * 0.5);
    draw_live(scene, cut_right(upper, std::min(380.0, upper.width() * 0.4)).adjusted(0, 0, 0, -12));
    draw_bars(scene, upper.adjusted(0, 0, -22, -8));
    draw_history(scene, *area);
  }

  void draw_bars(Scene& scene, QRectF area) {
    const std::vector<MemoryBar>& bars = data_->bars;
    std::vector<LegendEntry> entries;
    for (std::size_t part = 0; part < bars[0].parts.size(); ++part) {
      const std::string& name = bars[0].parts[part].first;
      if (std::any_of(bars.begin(), bars.end(), [&](const MemoryBar& bar) { return bar.parts[part].second > 0; }))
        entries.push_back({name, colour_of(name)});
    }
    const Device& device = data_->analysis->cluster().device;
    scene.heading(
        area, "Peak memory",
        fmt::format("{}{} holds {}", bars.size() > 1 && workspace_.describes<TrainingDescription>() ? "by stage; " : "",
                    device.name, format_bytes(device.memory_bytes)),
        entries);
    const QRectF names = cut_bottom(area, 18), plot = area.adjusted(kGutter, 8, 0, 0);
    const auto capacity = static_cast<double>(device.memory_bytes),
               most = static_cast<double>(data_->fullest().total + data_->fullest().above);
    const double top = 1.1 * (most > capacity / 5 ? std::max(most, capacity) : most);
    const auto y_of = [&](double bytes) { return std::round(plot.bottom() - bytes / top * plot.height()); };
    scene.y_axis(plot, 0, top, Unit::kBytes);
    const double pitch = plot.width() / static_cast<double>(bars.size()), width = std::min(pitch * 0.72, 90.0);
    for (int at = 0; at < std::ssize(bars); ++at) {
      const MemoryBar& bar = bars[at];
      const QRectF slot(plot.left() + at * pitch, plot.top() - 8, pitch, names.bottom() - plot.top() + 8);
      const std::vector<std::int32_t>& programs = data_->analysis->plan().program_of_rank;
      if (bars.size() > 1 && shown_->analysis == data_->analysis && programs[shown_->rank] == programs[bar.rank])
        scene.fill(slot, theme().tint, 4);
      std::string tip = fmt::format("{}: {}", bar.name, format_bytes(bar.total));
      double below = 0;
      for (const auto& [name, bytes] : bar.parts) {
        const double floor = y_of(below);
        below += static_cast<double>(bytes);
        scene.fill({slot.center().x() - width / 2, y_of(below), width, floor - y_of(below)}, colour_of(name));
        if (bytes > 0) tip += fmt::format("\n{}: {}", name, format_bytes(bytes));
      }
      const double high = below + static_cast<double>(bar.above);
      if (bar.above > 0) {
        draw_whisker(scene, slot.center().x(), y_of(static_cast<double>(bar.total - bar.below)), y_of(high));
        tip +=
            fmt::format("\nlikely {} to {}", format_bytes(bar.total - bar.below), format_bytes(bar.total + bar.above));
      }
      const bool crosses = high < capacity && y_of(high) - 16 < y_of(capacity);
      const QRectF above(slot.left(), y_of(crosses ? capacity : high) - 16, pitch, 15);
      const std::string total = format_bytes(bar.total);
      const QColor ink = below > capacity ? theme().bad : theme().text;
      // The axis has the unit.
      if (!scene.label(above, total, ink)) scene.label(above, total.substr(0, total.find(' ')), ink, 10);
      const QRectF name(slot.left(), names.top(), pitch, names.height());
      if (pitch < 52 || !scene.label(name, bar.name, theme().muted))
        scene.label(name, bar.name.substr(bar.name.find(' ') + 1), theme().muted, 10);
      scene.add({.area = slot, .id = bar.name, .tip = says(tip), .click = [this, rank = bar.rank](QPointF) {
                   workspace_.select(rank);
                 }});
    }
    if (capacity > top) return;
    scene.line({plot.left(), y_of(capacity)}, {plot.right(), y_of(capacity)}, theme().bad, 1, Qt::DashLine);
    scene.fill({area.left(), y_of(capacity) - 12, kGutter - 2, 24}, theme().paper);
    scene.text({area.left(), y_of(capacity) - 7, kGutter - 6, 14}, "capacity",
               {theme().bad, 11, false, Qt::AlignRight});
  }

  void draw_history(Scene& scene, QRectF area) {
    const MemoryHistory& history = shown_->history;
    std::vector<LegendEntry> entries;
    for (const BufferKind kind : kStackOrder) {
      if (history.peak().use[kind] > history.peak().total / 1000)
        entries.push_back({band_name(kind), colour_of(band_name(kind))});
    }
    scene.heading(area, fmt::format("Rank {} over the step", shown_->rank), "click a moment to list what is live",
                  entries);
    const QRectF plot = area.adjusted(kGutter, 0, 0, -20);
    const double top = 1.16 * static_cast<double>(std::max<std::int64_t>(history.peak().total, 1));
    const auto y_of = [&](std::int64_t bytes) {
      return std::round(plot.bottom() - static_cast<double>(bytes) / top * plot.height());
    };
    scene.y_axis(plot, 0, top, Unit::kBytes);
    begin_time_plot(scene, plot);
    std::vector<const MemoryHistory::Sample*> columns;
    for (int x = 0; x < plot.width(); ++x)
      columns.push_back(&history.fullest(time_at(plot.left() + x), time_at(plot.left() + x + 1)));
    std::vector<std::int64_t> below(columns.size());
    for (const BufferKind kind : kStackOrder) {
      const QColor colour = colour_of(band_name(kind));
      const auto edges = [&](int x) { return std::pair(y_of(below[x] + columns[x]->use[kind]), y_of(below[x])); };
      for (int x = 0, end = 0; x < std::ssize(columns); x = end) {
        const auto [upper, lower] = edges(x);
        for (; end < std::ssize(columns) && edges(end) == std::pair(upper, lower); ++end)
          below[end] += columns[end]->use[kind];
        scene.fill({plot.left() + x, upper, static_cast<double>(end - x), lower - upper}, colour);
      }
    }
    const auto sample_at = [this](QPointF point) {
      return shown_->history.fullest(time_at(point.x() - 1), time_at(point.x() + 1));
    };
    scene.add({.area = plot,
               .tip = [sample_at](QPointF point) { return format_bytes(sample_at(point).total) + " live"; },
               .click = [this, sample_at](QPointF point) { inspect(sample_at(point)); }});
    const double marked = std::round(x_of(moment_.time_s)), peak = x_of(history.peak().time_s);
    if (marked >= plot.left() && marked <= plot.right())
      scene.line({marked, y_of(moment_.total)}, {marked, plot.bottom()}, theme().text);
    if (peak >= plot.left() && peak <= plot.right()) {
      const QRectF badge(std::clamp(peak - 52, plot.left(), plot.right() - 104), y_of(history.peak().total) - 21, 104,
                         18);
      scene.fill(badge, theme().text, 9);
      scene.label(badge, "peak " + format_bytes(history.peak().total), theme().paper);
      scene.add({.area = badge, .id = "peak", .click = [this](QPointF) { inspect(shown_->history.peak()); }});
    }
    finish_time_plot(scene);
  }

  void draw_live(Scene& scene, QRectF area) {
    constexpr double kRow = 19;
    const bool at_peak = moment_.op == shown_->history.peak().op;
    const std::string title = at_peak ? "Live at the peak" : "Live at " + format_seconds(moment_.time_s);
    scene.add({.area = area, .id = title});
    scene.heading(area, title, fmt::format("{} on rank {}", format_bytes(moment_.total), shown_->rank));
    area.setHeight(kRow * std::floor(area.height() / kRow));
    const double offset = scrolled(scene, area, kRow * static_cast<double>(live_.size()));
    for (auto at = static_cast<std::size_t>(std::ceil(offset / kRow)); at < live_.size() && area.height() >= kRow;
         ++at) {
      const LiveBuffers& buffers = live_[at];
      QRectF row = cut_top(area, kRow);
      scene.add({.area = row,
                 .tip = says(fmt::format("{}\n{} of {}", buffers.name, format_count(buffers.count, "buffer"),
                                         band_name(buffers.kind)))});
      scene.fill(cut_left(row, 16).adjusted(0, 4.5, -6, -4.5), colour_of(band_name(buffers.kind)), 2);
      scene.text(cut_right(row, 70), format_bytes(buffers.bytes), {.align = Qt::AlignRight});
      if (buffers.count > 1) scene.text(cut_right(row, 48), "×" + format_count(buffers.count), muted(Qt::AlignRight));
      scene.text(row, buffers.name);
    }
  }

  std::shared_ptr<const MemoryData> data_;
  std::optional<Shown> shown_;
  Rank wanted_ = kNone;
  MemoryHistory::Sample moment_;
  std::vector<LiveBuffers> live_;
  Background tracer_;
};

}  // namespace

View* make_memory_view(Workspace& workspace) { return new MemoryView(workspace); }

}  // namespace meshwright::gui
