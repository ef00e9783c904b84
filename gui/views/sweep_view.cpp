#include <QBoxLayout>
#include <QComboBox>
#include <QFileDialog>
#include <QLineEdit>
#include <QPushButton>
#include <algorithm>
#include <array>
#include <cmath>

#include "api/sweep_axis.h"
#include "gui/app/strings.h"
#include "gui/models/sweep.h"
#include "gui/views/view.h"
#include "model/base/files.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "sim/store/export.h"

namespace meshwright::gui {
namespace {

constexpr double kRow = 26, kWidestColumn = 140, kColumnGap = 20;

/// The job's prediction at every combination of one or two keys' values.
class SweepView : public View {
 public:
  explicit SweepView(Workspace& workspace) : View(workspace, "sweep") {
    for (int at = 0; at < std::ssize(axes_); ++at) {
      Axis& axis = axes_[at];
      axis.key->setObjectName(QString("key %1").arg(at));
      axis.key->setEditable(true);
      axis.key->setInsertPolicy(QComboBox::NoInsert);
      axis.key->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
      axis.key->lineEdit()->setPlaceholderText("any key");
      axis.values->setObjectName(QString("values %1").arg(at));
      axis.values->setPlaceholderText("1, 2, 4");
      add_tool(at == 0 ? "Vary" : "and", axis.key, 1);
      add_tool("over", axis.values, 1);
      connect(axis.key, &QComboBox::activated, this, [this, &axis] { offer_values(axis); });
      connect(axis.values, &QLineEdit::returnPressed, this, [this] { sweep(); });
    }
    start_->setObjectName("start sweep");
    save_->setObjectName("save sweep");
    add_tool("", start_);
    add_tool("", save_);
    connect(start_, &QPushButton::clicked, this, [this] { running_ ? stop() : sweep(); });
    connect(save_, &QPushButton::clicked, this, [this] { save(); });
    connect(&workspace, &Workspace::progressed, this, [this] { follow_job(); });
  }

  bool applies() const override { return workspace_.kind() != nullptr; }

 private:
  struct Axis {
    QComboBox* key = new QComboBox;
    QLineEdit* values = new QLineEdit;
  };

  void forget() override {
    stop();
    table_.reset();
    kind_ = nullptr;
  }

  void showEvent(QShowEvent* /*event*/) override { follow_job(); }

  // A job's first sweep starts by itself, once the view is in sight.
  void follow_job() {
    if (!isVisible() || !applies() || workspace_.is_planning()) return;
    outdated_ = table_ && !table_->is_same_job(swept_, workspace_.job());
    if (std::exchange(kind_, workspace_.kind()) == workspace_.kind()) return;
    for (std::size_t at = 0; at < axes_.size(); ++at) {
      axes_[at].key->clear();
      for (const FormField& field : workspace_.form()) {
        if (field.use != FormField::Use::kIdle) axes_[at].key->addItem(qt(shortest_key(workspace_.job(), field.key)));
      }
      const QString usual = at < kind_->usual_sweep.size() ? qt(kind_->usual_sweep[at]) : QString();
      axes_[at].key->setCurrentIndex(-1);
      axes_[at].key->setEditText(usual.section('=', 0, 0));
      axes_[at].values->setText(usual.section('=', 1).replace(",", ", "));
      axes_[at].values->setCursorPosition(0);
    }
    sweep();
  }

  void offer_values(const Axis& axis) {
    for (const FormField& field : workspace_.form()) {
      if (qt(shortest_key(workspace_.job(), field.key)) == axis.key->currentText())
        axis.values->setText(field.is_flag ? "false, true" : qt(join(field.choices, ", ")));
    }
    axis.values->setFocus();
  }

  void set_running(bool running) {
    running_ = running;
    start_->setText(running ? "Stop" : "Sweep");
    save_->setEnabled(!running && table_ != nullptr);
    changed();
  }

  void stop() {
    sweeper_.cancel();
    set_running(false);
  }

  void sweep() {
    std::vector<Value> words;
    for (const Axis& axis : axes_) {
      const QString key = axis.key->currentText().trimmed();
      if (!key.isEmpty()) words.emplace_back((key + "=" + axis.values->text()).toStdString());
    }
    clear_failure();
    table_.reset();
    progress_ = {};
    swept_ = workspace_.job();
    outdated_ = false;
    if (words.empty()) return stop();
    set_running(true);
    sweeper_.request(
        [job = swept_, words](const api::Context& context) {
          api::SweepRequest request{.job = source_of(job)};
          for (const Value& word : words) request.grid.push_back(api::read_sweep_axis(Field(word)));
          return std::make_shared<const SweepTable>(api::sweep(request, context));
        },
        [this](std::shared_ptr<const SweepTable> table) {
          table_ = std::move(table);
          widths_.clear();
          set_running(false);
          follow_job();
        },
        [this](const Failure& failure) {
          set_running(false);
          on_failure()({failure.text()});
        },
        [this](const api::Progress& progress) {
          progress_ = progress;
          changed();
        });
  }

  void save() {
    const QString path = QFileDialog::getSaveFileName(this, "Save every row and column", "sweep.csv");
    try {
      if (!path.isEmpty() && table_)
        write_file(path.toStdString(), to_csv(table_->result.columns, table_->result.rows));
    } catch (const std::exception& error) {
      Q_EMIT workspace_.said(error.what());
    }
  }

  void draw(Scene& scene) override {
    std::optional<QRectF> area = begin(scene, kind_ != nullptr);
    if (!area) return;
    if (running_) return scene.message(*area, "Sweeping…", progress_.status);
    if (!table_) return scene.message(*area, "No sweep", "Pick a key, give its values, and press Sweep.");
    scene.heading(*area, format_count(std::ssize(table_->rows), "job"),
                  outdated_ ? "of the job before your last edits; press Sweep again" : "click one to make it the job",
                  {{"the fastest that fits", series_colour(0)},
                   {"others", theme().faint},
                   {"does not fit", faded(theme().bad, 0.6)}});
    if (widths_.empty()) measure_columns(scene);
    draw_cells(scene, cut_top(*area, 20), table_->keys, table_->figure_titles, muted());
    const double offset = scrolled(scene, *area, kRow * static_cast<double>(table_->rows.size()));
    scene.painter.setOpacity(outdated_ ? 0.5 : 1);
    for (int at = static_cast<int>(std::ceil(offset / kRow)); at < std::ssize(table_->rows) && area->height() >= kRow;
         ++at)
      draw_row(scene, cut_top(*area, kRow), at);
    scene.painter.setOpacity(1);
  }

  void measure_columns(const Scene& scene) {
    const auto measure = [&](const std::vector<std::string>& titles, std::vector<std::string> SweepTable::Row::*cells) {
      for (std::size_t at = 0; at < titles.size(); ++at) {
        const SweepTable::Row& longest =
            *std::ranges::max_element(table_->rows, {}, [&](const auto& row) { return (row.*cells)[at].size(); });
        const double text =
            std::max(scene.width_of(titles[at], muted()), scene.width_of((longest.*cells)[at], {.bold = true}));
        widths_.push_back(std::min(text + kColumnGap, kWidestColumn));
      }
    };
    measure(table_->keys, &SweepTable::Row::settings);
    measure(table_->figure_titles, &SweepTable::Row::figures);
  }

  /// Returns the room between the settings and the figures.
  QRectF draw_cells(Scene& scene, QRectF row, const std::vector<std::string>& settings,
                    const std::vector<std::string>& figures, TextStyle style) const {
    row.adjust(8, 0, -8, 0);
    for (std::size_t at = 0; at < settings.size(); ++at)
      scene.text(cut_left(row, widths_[at]).adjusted(0, 0, -8, 0), settings[at], style);
    style.align = Qt::AlignRight;
    for (std::size_t at = figures.size(); at-- > 0;)
      scene.text(cut_right(row, widths_[settings.size() + at]), figures[at], style);
    return row;
  }

  void draw_row(Scene& scene, QRectF area, int at) {
    const SweepTable::Row& row = table_->rows[at];
    const std::vector<std::string> changes = table_->changes(row);
    const std::string id = join(changes, " ");
    if (scene.is_hovered(id)) scene.fill(area, theme().tint, 4);
    scene.line(area.topLeft(), area.topRight(), theme().panel);
    if (!row.reason.empty()) {
      const TextStyle faint = muted(Qt::AlignLeft, 12);
      scene.text(draw_cells(scene, area, row.settings, {}, faint), row.reason, faint);
      return scene.add({.area = area, .id = id, .tip = says(row.reason)});
    }
    QRectF bar = draw_cells(scene, area, row.settings, row.figures, {.bold = at == table_->best}).adjusted(0, 7, 0, -7);
    bar.setWidth(std::max(2.0, bar.width() * row.time_s / std::max(table_->slowest_s, 1e-12)));
    scene.fill(bar, at == table_->best ? series_colour(0) : row.fits ? theme().faint : faded(theme().bad, 0.6), 2);
    scene.add({.area = area,
               .id = id,
               .tip = says(row.notes.empty() ? id : id + "\n" + row.notes),
               .click = [this, changes](QPointF) { workspace_.assign(changes); }});
  }

  std::array<Axis, 2> axes_;
  QPushButton *start_ = new QPushButton("Sweep"), *save_ = new QPushButton("CSV…");
  /// Of the job that the controls were filled for.
  const JobKind* kind_ = nullptr;
  Value swept_;
  std::shared_ptr<const SweepTable> table_;
  std::vector<double> widths_;  // of the settings, and then of the figures
  api::Progress progress_;
  bool running_ = false, outdated_ = false;
  Background sweeper_;
};

}  // namespace

View* make_sweep_view(Workspace& workspace) { return new SweepView(workspace); }

}  // namespace meshwright::gui
