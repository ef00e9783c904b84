#include "gui/window/summary_bar.h"

#include <algorithm>
#include <cmath>

#include "gui/dialogs/tasks.h"
#include "model/base/text.h"
#include "model/base/units.h"

namespace meshwright::gui {
namespace {

constexpr int kHeight = 114;
constexpr double kNarrowestParts = 200;

}  // namespace

SummaryBar::SummaryBar(Workspace& workspace) : workspace_(workspace) {
  setObjectName("summary");
  setFixedHeight(kHeight);
  connect(&workspace, &Workspace::analysed, this, [this] { take_result(); });
  connect(&workspace, &Workspace::progressed, this, [this] { changed(); });
}

void SummaryBar::take_result() {
  const SharedAnalysis& analysis = workspace_.analysis();
  earlier_ = std::exchange(figures_, analysis ? figures_of(*analysis) : std::vector<Figure>());
  std::vector<std::string> spoken;
  for (const Figure& figure : figures_) spoken.push_back(figure.title + " " + figure.text);
  setAccessibleName(QString::fromStdString(join(spoken, ", ")));
  remedy_.reset();
  background_.cancel();
  changed();
  const TrainingPrediction* training = analysis ? analysis->predicted<TrainingPrediction>() : nullptr;
  seeks_remedy_ = overflows_ = training != nullptr && !training->fits;
  if (!overflows_) return;
  const auto offer = [this](std::optional<Remedy> remedy) {
    remedy_ = std::move(remedy);
    seeks_remedy_ = false;
    changed();
  };
  background_.start([analysis](CancelToken cancel) { return api::find_remedy(analysis->simulated, {cancel}); }, offer,
                    [offer](const Failure&) { offer(std::nullopt); });
}

void SummaryBar::draw(Scene& scene) {
  QRectF area = scene.bounds.adjusted(16, 10, -16, -4);
  draw_verdict(scene, cut_bottom(area, 28));
  if (figures_.empty()) {
    scene.text(area, workspace_.is_planning() ? "Planning…" : "No result yet", muted(Qt::AlignLeft, 22));
    return;
  }
  scene.painter.setOpacity(workspace_.failure() ? 0.3 : workspace_.is_planning() ? 0.6 : 1);
  for (const Figure& figure : figures_) {
    const double width =
        22 + std::max({scene.width_of(figure.text, {.size = 21, .bold = true}), scene.width_of(figure.note, muted()),
                       scene.width_of(figure.title, muted(Qt::AlignLeft, 12)) + 44});
    if (width <= area.width()) draw_figure(scene, cut_left(area, width), figure);
  }
  if (area.width() >= kNarrowestParts) draw_parts(scene, area);
  scene.painter.setOpacity(1);
}

void SummaryBar::draw_figure(Scene& scene, QRectF area, const Figure& figure) const {
  if (!figure.help.empty()) scene.add({.area = area, .tip = says(figure.help)});
  QRectF title = cut_top(area, 18);
  cut_left(title, scene.text(title, figure.title, muted(Qt::AlignLeft, 12)) + 6);
  const auto before =
      std::find_if(earlier_.begin(), earlier_.end(), [&](const Figure& each) { return each.title == figure.title; });
  if (before != earlier_.end() && before->number > 0 && std::abs(figure.number / before->number - 1) >= 0.0005) {
    const double gain = figure.better * (figure.number - before->number);
    scene.text(title, format_change(before->number, figure.number),
               {gain > 0   ? theme().good
                : gain < 0 ? theme().bad
                           : theme().muted,
                11, true});
    scene.add({.area = title, .tip = says("Before the last edit: " + before->text)});
  }
  scene.text(cut_top(area, 30), figure.text, {figure.alarming ? theme().bad : theme().text, 21, true});
  scene.text(cut_top(area, 16), figure.note, {figure.alarming ? theme().bad : theme().muted, 11});
  if (figure.range.empty()) return;
  // The track spans half to one and a half times the figure, so a wider range looks wider.
  const QRectF track = cut_top(area, 6).adjusted(0, 2, -22, 0);
  const auto x_of = [&](double value) {
    return track.left() + track.width() * std::clamp(value / figure.number - 0.5, 0.0, 1.0);
  };
  scene.fill(track, theme().line, 2);
  scene.fill(QRectF(QPointF(x_of(figure.range[0]), track.top()), QPointF(x_of(figure.range[1]) + 2, track.bottom())),
             theme().accent, 2);
}

void SummaryBar::draw_parts(Scene& scene, QRectF area) const {
  const Analysis& analysis = *workspace_.analysis();
  const auto parts = time_parts(analysis);
  double total = 0;
  for (const auto& [name, seconds] : parts) total += seconds;
  if (total <= 0) return;
  scene.text(cut_top(area, 18),
             analysis.predicted<TrainingPrediction>() ? "Where a rank's step goes" : "On the critical path",
             muted(Qt::AlignLeft, 12));
  const QRectF bar = cut_top(area, 19).adjusted(0, 3, 0, -2);
  std::vector<LegendEntry> entries;
  double left = bar.left();
  for (const auto& [name, seconds] : parts) {
    const QRectF piece(left, bar.top(), bar.width() * seconds / total, bar.height());
    scene.fill(piece.adjusted(0, 0, -1, 0), colour_of(name), 2);
    scene.add({.area = piece,
               .tip = says(fmt::format("{}: {}, {}", name, format_seconds(seconds), format_percent(seconds / total)))});
    if (seconds / total >= 0.01 && entries.size() < (area.width() < 300 ? 4U : 5U))
      entries.push_back({fmt::format("{} {:.0f}%", name, 100 * seconds / total), colour_of(name)});
    left = piece.right();
  }
  scene.legend(area, entries);
}

void SummaryBar::draw_verdict(Scene& scene, QRectF row) {
  const SharedAnalysis& analysis = workspace_.analysis();
  if (const std::optional<Failure>& failure = workspace_.failure()) {
    const std::string text = failure->text();
    cut_left(row, scene.text(row, analysis ? "Out of date until the job is mended." : "The job needs mending.",
                             {theme().bad, 12, true}) +
                      6);
    scene.text(row, text);
    return scene.add({.area = row, .tip = says(text)});
  }
  if (!analysis) return;
  const std::vector<std::string> notes = notes_of(*analysis);
  const std::string more =
      notes.empty() ? "Full report" : fmt::format("Full report, {}", format_count(std::ssize(notes), "note"));
  scene.link(cut_right(row, scene.width_of(more) + 2), "report", more,
             [this] { show_task(this, workspace_, report_task(workspace_.analysis())); });
  cut_right(row, 16);
  if (overflows_) return draw_remedy(scene, row);
  // For training the breakdown says where the time goes, and the critical path's other shares would only confuse.
  const auto* training = analysis->predicted<TrainingPrediction>();
  const std::string& usual = training != nullptr ? training->range_basis : analysis->explanation().bottleneck;
  const std::string& text = notes.empty() ? usual : notes.front();
  const QColor ink = analysis->warnings.empty() ? theme().text : theme().bad;
  scene.width_of(text) <= row.width() ? scene.text(row, text, {ink})
                                      : scene.paragraph(row.adjusted(0, 2, 0, 4), text, {ink, 11});
  scene.add({.area = row, .tip = says(notes.empty() ? usual : join(notes, "\n\n"))});
}

void SummaryBar::draw_remedy(Scene& scene, QRectF row) {
  cut_left(row, scene.text(row, "Does not fit.", {theme().bad, 12, true}) + 6);
  if (!remedy_) {
    scene.text(row, seeks_remedy_ ? "Looking for the cheapest change that fits…"
                                  : "No simple change mends that. The search view tries every layout.");
    return;
  }
  cut_left(row, scene.text(row, fmt::format("The cheapest change that fits takes {} per step:",
                                            format_seconds(remedy_->time_s))) +
                    6);
  scene.add({.area = row, .tip = says(join(remedy_->changes, "\n"))});
  scene.link(row, "remedy", "apply " + join(remedy_->changes, " "),
             [this, changes = remedy_->changes] { workspace_.assign(changes); });
}

}  // namespace meshwright::gui
