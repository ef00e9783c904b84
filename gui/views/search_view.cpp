#include <QBoxLayout>
#include <QComboBox>
#include <QLineEdit>
#include <QPushButton>
#include <QTableView>
#include <algorithm>
#include <cmath>
#include <set>

#include "api/search.h"
#include "gui/app/strings.h"
#include "gui/app/table_model.h"
#include "gui/dialogs/tasks.h"
#include "gui/views/view.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "sim/kinds/train.h"

namespace meshwright::gui {
namespace {

/// Layouts slower than this many times the best are listed, but would squash the plot.
constexpr double kSlowestPlotted = 2.5;

std::string range_text(const FoundLayout& layout) {
  const std::vector<double>& range = layout.time_range_s;
  return range.empty() ? "" : fmt::format("{} to {}", format_seconds(range.front()), format_seconds(range.back()));
}

/// Searches the layouts of a training job, and plots time against memory as they come.
class SearchView : public View {
 public:
  explicit SearchView(Workspace& workspace)
      : View(workspace, "search"),
        model_(new TableModel(columns(), this)),
        table_(make_table(model_, "layouts", {88, 136, 72, 66, 66, 86, 86})) {
    gpus_->setObjectName("gpus");
    gpus_->setFixedWidth(110);
    gpus_->setToolTip("A number, or a list to search each of: [64, 128]");
    scope_->addItems({"Every layout", "Only keys that the job leaves open"});
    start_->setObjectName("start search");
    export_->setObjectName("export layout");
    add_tool("GPUs", gpus_);
    add_tool("Try", scope_);
    add_tool("", start_);
    tools()->addStretch();
    add_tool("", export_);
    auto* column = static_cast<QBoxLayout*>(page()->layout());
    column->addWidget(table_, 3);
    column->setStretchFactor(this, 5);
    table_->setSelectionMode(QAbstractItemView::SingleSelection);
    table_->sortByColumn(0, Qt::AscendingOrder);
    connect(start_, &QPushButton::clicked, this, [this] { running_ ? stop() : search(); });
    connect(gpus_, &QLineEdit::returnPressed, this, [this] { search(); });
    connect(export_, &QPushButton::clicked, this,
            [this] { show_task(this, workspace_, export_task(workspace_.analysis())); });
    for (const auto signal : {&QTableView::clicked, &QTableView::activated})
      connect(table_, signal, this, [this](const QModelIndex& index) { adopt(model_->item_at(index.row())); });
    connect(&workspace, &Workspace::progressed, this, [this] { follow_job(); });
  }
  ~SearchView() override { stop(); }

  // A job that leaves keys open may have no plan of its own.
  bool applies() const override { return workspace_.kind() != nullptr && workspace_.kind()->trains; }

 private:
  std::vector<TableModel::Column> columns() {
    const auto time = [this](int at) { return found_[at].time_s; };
    const auto bytes = [this](const char* title, std::int64_t FoundLayout::*field) -> TableModel::Column {
      return {title, [=, this](int at) { return format_bytes(found_[at].*field); },
              [=, this](int at) { return static_cast<double>(found_[at].*field); }};
    };
    return {
        {"Step time", [this](int at) { return format_seconds(found_[at].time_s); }, time},
        {"Likely range", [this](int at) { return range_text(found_[at]); }, time},
        {"vs best",
         [this](int at) { return at == best_ ? "best" : format_change(found_[best_].time_s, found_[at].time_s); },
         time},
        {"MFU", [this](int at) { return format_percent(found_[at].mfu); }, [this](int at) { return found_[at].mfu; }},
        {"GPUs", [this](int at) { return format_count(found_[at].gpus()); },
         [this](int at) { return static_cast<double>(found_[at].gpus()); }},
        bytes("Reserved", &FoundLayout::peak_bytes),
        bytes("Spare", &FoundLayout::spare_bytes),
        {"Layout", [this](int at) { return found_[at].name; }}};
  }

  void forget() override {
    stop();
    searcher_.cancel();
    started_ = false;
    gpus_->clear();
    clear();
    set_running(false);
  }

  void clear() {
    result_.reset();
    progress_ = {};
    names_.clear();
    chosen_ = best_ = kNone;
    model_->show([this] {
      found_.clear();
      return 0;
    });
  }

  void showEvent(QShowEvent* /*event*/) override { follow_job(); }

  // The first search of a job starts by itself, once the view is in sight.
  void follow_job() {
    const SharedAnalysis& analysis = workspace_.analysis();
    const Value& given = workspace_.job()["gpus"];
    export_->setEnabled(analysis && !workspace_.failure() && !workspace_.is_planning());
    gpus_->setPlaceholderText(qt(!given.is_null() ? inline_yaml(given)
                                 : analysis       ? std::to_string(analysis->plan().ranks())
                                                  : ""));
    if (started_ || !isVisible() || !applies() || workspace_.is_planning()) return;
    scope_->setCurrentIndex(given.is_null() ? 0 : 1);
    search();
  }

  void set_running(bool running) {
    running_ = running;
    start_->setText(running ? "Stop" : "Search");
    changed();
  }

  // Unlike cancelling, this keeps what has been found.
  void stop() {
    if (stopped_) *stopped_ = true;
  }

  void search() {
    stop();
    clear();
    clear_failure();
    started_ = true;
    stopped_ = std::make_shared<std::atomic<bool>>(false);
    set_running(true);
    several_clusters_ = workspace_.job()["cluster"].is_list();
    api::SearchRequest asked{.job = source_of(workspace_.job())};
    if (const QString gpus = gpus_->text().trimmed(); !gpus.isEmpty())
      asked.job.changes.overrides = {"gpus=" + gpus.toStdString()};
    if (scope_->currentIndex() == 0) asked.free = {"all"};
    const auto work = [this, asked, stopped = stopped_](CancelToken, const Background::Post& post) {
      api::SearchRequest request = asked;
      request.watch = [&](const SearchProgress& progress) { post([this, progress] { take_progress(progress); }); };
      post([this, result = api::search(request, {CancelToken(*stopped)}).found] { take_result(result); });
    };
    searcher_.start_posting(work, [this](const Failure& failure) {
      set_running(false);
      on_failure()({failure.text()});
    });
  }

  void add_layouts(const std::vector<FoundLayout>& layouts) {
    model_->show([&] {
      for (FoundLayout layout : layouts) {
        if (several_clusters_) layout.name += ", on " + inline_yaml(layout.job["cluster"]);
        if (!names_.insert(layout.name).second) continue;
        if (best_ == kNone || layout.time_s < found_[best_].time_s) best_ = static_cast<int>(found_.size());
        found_.push_back(layout);
      }
      return static_cast<int>(found_.size());
    });
    if (chosen_ != kNone) table_->selectRow(model_->row_of(chosen_));
    changed();
  }

  void take_progress(const SearchProgress& progress) {
    progress_ = {progress.layouts, progress.covered, progress.simulated};
    progress.fresh.empty() ? changed() : add_layouts(progress.fresh);
  }

  void take_result(const SearchResult& result) {
    result_ = result;
    progress_ = {result.layouts, result.covered, result.simulated};
    add_layouts(result.best);
    add_layouts(result.front);
    set_running(false);
  }

  /// Makes it the job, as one edit that can be undone.
  void adopt(const Value& layout) {
    std::vector<std::string> assignments;
    std::set<std::string> keys(layout.keys().begin(), layout.keys().end());
    keys.insert(workspace_.job().keys().begin(), workspace_.job().keys().end());
    for (const std::string& key : keys) {
      if (layout[key] != workspace_.job()[key]) assignments.push_back(key + "=" + inline_yaml(layout[key]));
    }
    workspace_.assign(assignments);
  }

  void adopt(int at) {
    chosen_ = at;
    table_->selectRow(model_->row_of(at));
    adopt(found_[at].job);
  }

  void draw(Scene& scene) override {
    std::optional<QRectF> area = begin(scene, started_);
    if (!area) return;
    const std::string state = running_                        ? "Searching"
                              : result_ && !result_->complete ? "Stopped"
                                                              : "Time against memory";
    const std::vector<LegendEntry> entries = {{"best for its memory", series_colour(0)},
                                              {"the winner's range", faded(series_colour(0), 0.35)},
                                              {"others", theme().faint},
                                              {"the open job", series_colour(1)}};
    scene.heading(*area, state,
                  fmt::format("{} of {} settled, {} simulated", format_count(progress_.covered),
                              format_count(progress_.layouts, "layout"), format_count(progress_.simulated)),
                  entries);
    if (running_ && progress_.layouts > 0)
      scene.fill({area->left(), area->top() - 4,
                  area->width() * static_cast<double>(progress_.covered) / static_cast<double>(progress_.layouts), 2},
                 theme().accent);
    if (found_.empty()) return draw_nothing_found(scene, *area);
    draw_winner(scene, cut_right(*area, std::min(280.0, area->width() * 0.3)).adjusted(18, 4, 0, 0));
    draw_plot(scene, area->adjusted(58, 6, 0, -18));
  }

  void draw_nothing_found(Scene& scene, QRectF area) {
    if (!result_ || !result_->complete)
      return scene.message(area, running_ ? "Looking for layouts that fit…" : "Nothing was found before the stop", "");
    const std::optional<FoundLayout>&miss = result_->nearest_miss, &fewest = result_->on_fewest_gpus;
    scene.message(area, "Nothing fits on " + format_count(result_->gpus, "GPU"),
                  miss ? fmt::format("The nearest miss is {}, which needs {} too much.", miss->name,
                                     format_bytes(result_->headroom_bytes - miss->spare_bytes))
                       : "");
    if (!fewest) return;
    const std::string offer = "Open the best layout on the fewest GPUs that do: " + fewest->name;
    const double width = std::min(scene.width_of(offer), area.width());
    scene.link({area.center().x() - width / 2, area.center().y() + 28, width, 20}, "fewest", offer,
               [this] { adopt(result_->on_fewest_gpus->job); });
  }

  void draw_winner(Scene& scene, QRectF area) {
    const FoundLayout& best = found_[best_];
    scene.fill(area, theme().panel, 6);
    area.adjust(12, 8, -12, -6);
    scene.text(cut_top(area, 18), result_ && result_->complete ? "The fastest that fits" : "The fastest so far",
               muted(Qt::AlignLeft, 12));
    scene.text(cut_top(area, 26), fmt::format("{}, MFU {}", format_seconds(best.time_s), format_percent(best.mfu)),
               {.size = 16, .bold = true});
    scene.link(cut_bottom(area, 20), "best", "Open it in the other views", [this] { adopt(best_); });
    cut_top(area, scene.paragraph(area, best.name) + 6);
    if (!result_) return;
    const auto close = std::count_if(result_->best.begin(), result_->best.end(),
                                     [](const FoundLayout& layout) { return layout.too_close; });
    std::string text = result_->why + (close > 0 ? fmt::format(" Layouts within {} of it are too close to call.",
                                                               format_percent(result_->margin))
                                                 : "");
    for (const std::string& note : result_->notes) text += " " + note;
    scene.paragraph(area, text, muted());
    scene.add({.area = area, .tip = says(text)});
  }

  /// The layouts that no other beats in both time and memory, fastest first.
  std::vector<int> front() const {
    std::vector<int> order, kept;
    for (int at = 0; at < std::ssize(found_); ++at) order.push_back(at);
    std::sort(order.begin(), order.end(), [&](int a, int b) { return found_[a].time_s < found_[b].time_s; });
    for (const int at : order) {
      if (kept.empty() || found_[at].peak_bytes < found_[kept.back()].peak_bytes) kept.push_back(at);
    }
    return kept;
  }

  void draw_plot(Scene& scene, const QRectF& plot) {
    const FoundLayout& best = found_[best_];
    const SharedAnalysis& open = workspace_.analysis();
    double slowest = 1.1 * best.time_s;
    for (const FoundLayout& layout : found_) slowest = std::max(slowest, layout.time_s);
    slowest = std::min(std::max(slowest, open ? open->time_s() : 0), kSlowestPlotted * best.time_s);
    const double margin = 0.08 * (slowest - best.time_s), low = best.time_s - margin, high = slowest + margin;
    const double room = static_cast<double>(best.peak_bytes + best.spare_bytes), widest = 1.08 * room;
    const auto place = [&](std::int64_t bytes, double time) {
      return QPointF(plot.left() + static_cast<double>(bytes) / widest * plot.width(),
                     plot.bottom() - (time - low) / (high - low) * plot.height());
    };
    scene.x_axis(plot, 0, widest, Unit::kBytes);
    scene.y_axis(plot, low, high, Unit::kSeconds);
    const double limit = std::round(plot.left() + room / widest * plot.width());
    scene.line({limit, plot.top()}, {limit, plot.bottom()}, theme().bad, 1, Qt::DashLine);
    scene.text({limit - 106, plot.top(), 100, 14}, "the most that fits", {theme().bad, 11, false, Qt::AlignRight});
    const auto dot = [&](int at, const QColor& colour, double radius) {
      const FoundLayout& layout = found_[at];
      const QPointF centre = place(layout.peak_bytes, layout.time_s);
      if (!plot.contains(centre)) return;
      const QRectF box(centre - QPointF(radius, radius), QSizeF(2 * radius, 2 * radius));
      scene.fill(box, colour, radius);
      scene.add({.area = box.adjusted(-2, -2, 2, 2),
                 .id = layout.name,
                 .tip = says(fmt::format("{}\n{}, {}", layout.name, format_seconds(layout.time_s),
                                         format_bytes(layout.peak_bytes))),
                 .click = [this, at](QPointF) { adopt(at); }});
    };
    const std::vector<int> edge = front();
    for (int at = 0; at < std::ssize(found_); ++at) {
      if (std::count(edge.begin(), edge.end(), at) == 0) dot(at, theme().faint, 3);
    }
    for (std::size_t at = 1; at < edge.size() && found_[edge[at]].time_s <= high; ++at) {
      const FoundLayout &from = found_[edge[at - 1]], &to = found_[edge[at]];
      scene.line(place(from.peak_bytes, from.time_s), place(to.peak_bytes, to.time_s), faded(series_colour(0), 0.6),
                 1.5);
    }
    if (!best.time_range_s.empty()) {
      const QPointF upper = place(best.peak_bytes, std::min(best.time_range_s.back(), high));
      scene.line(place(best.peak_bytes, std::max(best.time_range_s.front(), low)), upper, faded(series_colour(0), 0.35),
                 5);
    }
    for (const int at : edge) dot(at, series_colour(0), at == best_ ? 5.5 : 4);
    if (!open || !open->predicted<TrainingPrediction>()) return;
    const QPointF own = place(open->predicted<TrainingPrediction>()->peak_bytes, open->time_s());
    if (plot.contains(own)) scene.outline({own - QPointF(9, 9), QSizeF(18, 18)}, series_colour(1), 2.5, 9);
  }

  std::vector<FoundLayout> found_;
  std::set<std::string> names_;
  int best_ = kNone, chosen_ = kNone;
  SearchProgress progress_;
  std::optional<SearchResult> result_;
  bool started_ = false, running_ = false, several_clusters_ = false;
  std::shared_ptr<std::atomic<bool>> stopped_;
  TableModel* model_;
  QTableView* table_;
  QLineEdit* gpus_ = new QLineEdit;
  QComboBox* scope_ = new QComboBox;
  QPushButton *start_ = new QPushButton("Search"), *export_ = new QPushButton("Export the open job…");
  Background searcher_;
};

}  // namespace

View* make_search_view(Workspace& workspace) { return new SearchView(workspace); }

}  // namespace meshwright::gui
