#include <QBoxLayout>
#include <QComboBox>
#include <QLineEdit>
#include <QPushButton>
#include <QTableView>
#include <algorithm>

#include "api/runs.h"
#include "gui/app/strings.h"
#include "gui/app/table_model.h"
#include "gui/views/run_pictures.h"
#include "gui/views/view.h"
#include "model/base/document.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "sim/compare/imported.h"

namespace meshwright::gui {
namespace {

constexpr std::size_t kLongestTrend = 200;

std::string time_text(const RunRecord& run) {
  if (!run.failure.empty()) return "failed";
  return run.time_s ? format_seconds(*run.time_s) : "";
}

double error_of(const RunRecord& run) {
  return run.time_s && run.predicted_time_s.value_or(0) > 0 ? *run.time_s / *run.predicted_time_s - 1 : 0;
}

/// The store's history, and one or two of its runs in detail.
class RunsView : public View {
 public:
  explicit RunsView(Workspace& workspace)
      : View(workspace, "runs"),
        model_(new TableModel(columns(), this)),
        table_(make_table(model_, "history", {56, 190, 86, 84, 100, 66, 96, 146, 84})) {
    filter_->setObjectName("filter");
    filter_->setPlaceholderText("Filter by job, label, kind or cluster");
    filter_->setClearButtonEnabled(true);
    mode_->addItems({"All runs", "executed", "simulated", "imported", "suite"});
    auto* reload = new QPushButton("Reload");
    add_tool("", filter_, 1);
    add_tool("", mode_);
    add_tool("", open_);
    add_tool("", reload);
    tools()->addStretch(1);
    auto* column = static_cast<QBoxLayout*>(page()->layout());
    column->insertWidget(1, table_, 1);
    column->setStretchFactor(this, 2);
    connect(filter_, &QLineEdit::textChanged, this, [this] { show_runs(std::nullopt, 0); });
    connect(mode_, &QComboBox::activated, this, [this] { show_runs(std::nullopt, 0); });
    connect(reload, &QPushButton::clicked, this, [this] { load(0); });
    connect(open_, &QPushButton::clicked, this, [this] { open_job(); });
    connect(table_->selectionModel(), &QItemSelectionModel::selectionChanged, this, [this] { inspect(); });
    connect(&workspace, &Workspace::runs_changed, this, [this](qint64 newest) {
      if (newest != 0) filter_->clear();
      if (newest != 0) mode_->setCurrentIndex(0);
      load(newest);
    });
  }

 private:
  std::vector<TableModel::Column> columns() {
    const auto text = [this](std::string RunRecord::*field) {
      return [this, field](int at) { return runs_[at].*field; };
    };
    return {{"Run", [this](int at) { return std::to_string(runs_[at].id); },
             [this](int at) { return static_cast<double>(runs_[at].id); }},
            {"Job", text(&RunRecord::name)},
            {"Mode", text(&RunRecord::mode)},
            {"Time", [this](int at) { return time_text(runs_[at]); },
             [this](int at) { return runs_[at].time_s.value_or(0); }},
            {"vs predicted",
             [this](int at) {
               return runs_[at].time_s ? format_change(runs_[at].predicted_time_s.value_or(0), *runs_[at].time_s) : "";
             },
             [this](int at) { return error_of(runs_[at]); }},
            {"Ranks", [this](int at) { return runs_[at].ranks > 0 ? format_count(runs_[at].ranks) : ""; },
             [this](int at) { return static_cast<double>(runs_[at].ranks); }},
            {"Cluster", text(&RunRecord::cluster_name)},
            {"When (UTC)", [this](int at) { return qt(runs_[at].created).left(16).replace('T', ' ').toStdString(); }},
            {"Kind", text(&RunRecord::kind)},
            {"Label", text(&RunRecord::label)}};
  }

  void showEvent(QShowEvent* /*event*/) override { load(wanted_); }

  void load(RunId wanted) {
    wanted_ = wanted;
    lister_.start([storage = workspace_.storage()](
                      CancelToken cancel) { return api::list_runs({.storage = storage}, {cancel}).runs; },
                  [this](std::vector<RunRecord> runs) {
                    clear_failure();
                    show_runs(std::move(runs), std::exchange(wanted_, 0));
                  },
                  [this](const Failure& failure) {
                    show_runs(std::vector<RunRecord>(), 0);
                    on_failure()(failure);
                  });
  }

  void show_runs(std::optional<std::vector<RunRecord>> fresh, RunId wanted) {
    const std::vector<RunId> kept = wanted != 0 ? std::vector{wanted} : chosen_ids();
    const std::string query = meshwright::lower(filter_->text().simplified().toStdString()),
                      mode = mode_->currentIndex() > 0 ? mode_->currentText().toStdString() : "";
    const std::vector<std::string_view> words = split(query, ' ');
    model_->show(
        [&] {
          if (fresh) runs_ = std::move(*fresh);
          return static_cast<int>(runs_.size());
        },
        [&](int at) {
          const RunRecord& run = runs_[at];
          const std::string all =
              query.empty() ? ""
                            : meshwright::lower(join({run.name, run.label, run.kind, run.cluster_name, run.mode}, " "));
          return (mode.empty() || run.mode == mode) &&
                 std::all_of(words.begin(), words.end(),
                             [&](std::string_view word) { return all.find(word) != std::string::npos; });
        });
    table_->setVisible(!runs_.empty());
    for (const RunId id : kept) choose(id, QItemSelectionModel::Select);
    if (chosen().empty()) table_->selectRow(0);
    inspect();
  }

  void choose(RunId id, QItemSelectionModel::SelectionFlags how) {
    const auto run = std::find_if(runs_.begin(), runs_.end(), [&](const RunRecord& each) { return each.id == id; });
    const QModelIndex index = model_->index(model_->row_of(static_cast<int>(run - runs_.begin())), 0);
    if (index.isValid()) table_->selectionModel()->setCurrentIndex(index, how | QItemSelectionModel::Rows);
  }

  /// Oldest first, and two at most.
  std::vector<const RunRecord*> chosen() const {
    std::vector<const RunRecord*> runs;
    for (const QItemSelectionRange& range : table_->selectionModel()->selection()) {
      for (int row = range.top(); row <= range.bottom() && runs.size() < 2; ++row)
        runs.push_back(&runs_[model_->item_at(row)]);
    }
    std::sort(runs.begin(), runs.end(), [](const RunRecord* a, const RunRecord* b) { return a->id < b->id; });
    return runs;
  }

  std::vector<RunId> chosen_ids() const {
    std::vector<RunId> ids;
    for (const RunRecord* run : chosen()) ids.push_back(run->id);
    return ids;
  }

  void inspect() {
    pair_.reset();
    problem_.clear();
    trend_.clear();
    loader_.cancel();
    open_->setEnabled(false);
    changed();
    if (chosen().empty()) return;
    // A prediction that was stored with a measurement shows as part of that.
    RunId paired = 0;
    const RunRecord& last = *chosen().back();
    for (const RunRecord& run : runs_) {
      if (run.name != last.name || !run.time_s || run.id == paired || run.cluster_name != last.cluster_name) continue;
      if (trend_.size() < kLongestTrend) trend_.insert(trend_.begin(), &run);
      paired = run.prediction_id.value_or(paired);
    }
    loader_.start([storage = workspace_.storage(), ids = chosen_ids()](
                      CancelToken cancel) { return std::make_shared<const RunPair>(storage, ids, cancel); },
                  [this](std::shared_ptr<const RunPair> pair) {
                    pair_ = std::move(pair);
                    open_->setEnabled(shown().job.is_map() && !pair_->suite &&
                                      (!is_imported_training(shown()) || api::has_prediction(shown())));
                    changed();
                  },
                  [this](const Failure& failure) {
                    problem_ = failure.cause;
                    changed();
                  });
  }

  const RunRecord& shown() const { return pair_->runs.back()->run.record; }

  void open_job() { Q_EMIT workspace_.open_wanted({.name = shown().name, .text = to_yaml(shown().job)}); }

  void draw(Scene& scene) override {
    std::optional<QRectF> area = begin(scene, true);
    if (!area) return;
    if (runs_.empty())
      return scene.message(
          *area, "No runs yet",
          "Press Run to execute the job on this machine, or open a run database. This one is " + workspace_.database());
    scene.line({0, 0}, {scene.bounds.right(), 0}, theme().line);
    if (!problem_.empty()) return scene.message(*area, "These runs cannot be shown", problem_);
    if (!pair_)
      return scene.message(*area, chosen().empty() ? "Select a run" : "Working…",
                           model_->rowCount({}) == 0 ? "None passes the filter." : "");
    if (pair_->suite) {
      const double rows = kVerdictRow * static_cast<double>(pair_->suite->findings.size() + 2);
      return draw_verdicts(scene, *area, *pair_->suite, static_cast<int>(scrolled(scene, *area, rows) / kVerdictRow));
    }
    if (trend_.size() > 1) {
      draw_trend(scene, cut_right(*area, area->width() * 0.26).adjusted(22, 0, 0, 0), trend_, shown().id,
                 [this](RunId id) { choose(id, QItemSelectionModel::ClearAndSelect); });
    }
    draw_runs(scene, *area, *pair_);
  }

  std::vector<RunRecord> runs_;
  TableModel* model_;
  QTableView* table_;
  QLineEdit* filter_ = new QLineEdit;
  QComboBox* mode_ = new QComboBox;
  QPushButton* open_ = new QPushButton("Open its job");
  RunId wanted_ = 0;
  std::vector<const RunRecord*> trend_;
  std::shared_ptr<const RunPair> pair_;
  std::string problem_;
  Background lister_, loader_;
};

}  // namespace

View* make_runs_view(Workspace& workspace) { return new RunsView(workspace); }

}  // namespace meshwright::gui
