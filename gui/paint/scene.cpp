#include "gui/paint/scene.h"

#include <QApplication>
#include <QPainterPath>
#include <QStaticText>
#include <algorithm>
#include <cmath>
#include <map>

#include "gui/app/strings.h"

namespace meshwright::gui {
namespace {

constexpr double kSwatch = 15, kLegendGap = 13, kLegendRow = 18;
constexpr std::size_t kMostCachedLabels = 4096;

QFont font_of(int size, bool bold) {
  QFont font = QApplication::font();
  font.setPixelSize(size);
  font.setWeight(bold ? QFont::DemiBold : QFont::Normal);
  return font;
}

}  // namespace

QRectF cut_top(QRectF& area, double height) {
  const QRectF strip(area.left(), area.top(), area.width(), std::round(height));
  area.setTop(strip.bottom());
  return strip;
}

QRectF cut_bottom(QRectF& area, double height) {
  area.setBottom(area.bottom() - std::round(height));
  return {area.left(), area.bottom(), area.width(), std::round(height)};
}

QRectF cut_left(QRectF& area, double width) {
  const QRectF strip(area.left(), area.top(), std::round(width), area.height());
  area.setLeft(strip.right());
  return strip;
}

QRectF cut_right(QRectF& area, double width) {
  area.setRight(area.right() - std::round(width));
  return {area.right(), area.top(), std::round(width), area.height()};
}

Scene::Scene(QPainter& target, const QRectF& whole, std::string hovered_id)
    : painter(target), bounds(whole), hovered_(std::move(hovered_id)) {}

void Scene::fill(const QRectF& area, const QColor& colour, double radius) {
  if (area.width() <= 0 || area.height() <= 0) return;
  painter.setRenderHint(QPainter::Antialiasing, radius > 0);
  if (radius <= 0) return painter.fillRect(area, colour);
  painter.setPen(Qt::NoPen);
  painter.setBrush(colour);
  painter.drawRoundedRect(area, radius, radius);
}

void Scene::outline(const QRectF& area, const QColor& colour, double width, double radius) {
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(QPen(colour, width, Qt::SolidLine, Qt::FlatCap, Qt::MiterJoin));
  painter.setBrush(Qt::NoBrush);
  painter.drawRoundedRect(area.adjusted(width / 2, width / 2, -width / 2, -width / 2), radius, radius);
}

void Scene::line(QPointF from, QPointF to, const QColor& colour, double width, Qt::PenStyle style) {
  painter.setRenderHint(QPainter::Antialiasing, from.x() != to.x() && from.y() != to.y());
  painter.setPen(QPen(colour, width, style, Qt::FlatCap));
  painter.drawLine(from, to);
}

void Scene::arrow(QPointF from, QPointF to, const QColor& colour, double width, bool bent) {
  const double length = QLineF(from, to).length(), head = 4 + 1.2 * width;
  if (length < 1) return;
  const QPointF along = bent ? QPointF(1, 0) : (to - from) / length, across(-along.y(), along.x());
  const QPointF neck = to - along * head, pull(bent ? (neck.x() - from.x()) * 0.45 : 0, 0);
  QPainterPath shaft(from);
  bent ? shaft.cubicTo(from + pull, neck - pull, neck) : shaft.lineTo(neck);
  painter.setRenderHint(QPainter::Antialiasing);
  painter.strokePath(shaft, QPen(colour, width, Qt::SolidLine, Qt::FlatCap));
  painter.setPen(Qt::NoPen);
  painter.setBrush(colour);
  painter.drawPolygon(QPolygonF({to, neck + across * head * 0.5, neck - across * head * 0.5}));
}

void Scene::clipped(const QRectF& area, const std::function<void()>& draw) {
  const std::size_t first = spots.size();
  painter.save();
  painter.setClipRect(area.toRect(), Qt::IntersectClip);
  draw();
  painter.restore();
  for (std::size_t at = first; at < spots.size(); ++at) spots[at].area &= area;
}

double Scene::text(const QRectF& area, std::string_view line, const TextStyle& style) {
  if (line.empty() || area.width() < 8) return 0;
  const QFont font = font_of(style.size, style.bold);
  const QString shown = QFontMetricsF(font).elidedText(qt(line), Qt::ElideRight, area.width() + 1);
  QRectF drawn;
  painter.setFont(font);
  painter.setPen(style.colour);
  painter.drawText(area, style.align.toInt() | Qt::AlignVCenter | Qt::TextSingleLine | Qt::TextDontClip, shown, &drawn);
  return drawn.width();
}

bool Scene::label(const QRectF& area, const std::string& line, const QColor& colour, int size) {
  if (area.height() < size || area.width() < 0.35 * size * static_cast<double>(line.size())) return false;
  // Never freed: fonts must not outlive the application object.
  static auto& cache = *new std::map<std::pair<std::string, int>, QStaticText>;
  if (cache.size() > kMostCachedLabels) cache.clear();
  const auto [entry, fresh] = cache.try_emplace({line, size});
  QStaticText& laid_out = entry->second;
  if (fresh) {
    laid_out.setTextFormat(Qt::PlainText);
    laid_out.setText(qt(line));
    laid_out.prepare({}, font_of(size, false));
  }
  if (laid_out.size().width() + 1 > area.width()) return false;
  if (painter.font().pixelSize() != size || painter.font().weight() != QFont::Normal)
    painter.setFont(font_of(size, false));
  painter.setPen(colour);
  painter.drawStaticText((area.center() - QRectF({}, laid_out.size()).center()).toPoint(), laid_out);
  return true;
}

double Scene::paragraph(const QRectF& area, std::string_view lines, const TextStyle& style) {
  const QFont font = font_of(style.size, style.bold);
  const QFontMetricsF metrics(font);
  const int flags = style.align.toInt() | Qt::AlignTop | Qt::TextWordWrap;
  QString shown = qt(lines).left(2000);
  while (shown.size() > 8 && metrics.boundingRect(area, flags, shown).height() > area.height() + 1)
    shown = shown.left(std::max<qsizetype>(shown.lastIndexOf(' '), 0)) + "…";
  QRectF drawn;
  painter.setFont(font);
  painter.setPen(style.colour);
  painter.drawText(area, flags, shown, &drawn);
  return drawn.height();
}

double Scene::width_of(std::string_view line, const TextStyle& style) const {
  return std::ceil(QFontMetricsF(font_of(style.size, style.bold)).horizontalAdvance(qt(line)));
}

void Scene::heading(QRectF& area, std::string_view title, std::string_view note,
                    const std::vector<LegendEntry>& entries) {
  QRectF row = cut_top(area, 22);
  cut_left(row, text(row, title, {.size = 13, .bold = true}) + 9);
  cut_left(row, text(row.translated(0, 1), note, muted(Qt::AlignLeft, 12)) + 12);
  double needed = -kLegendGap;
  for (const LegendEntry& entry : entries) needed += kSwatch + width_of(entry.name, muted()) + kLegendGap;
  QRectF beside = row.adjusted(row.width() - needed - 1, 2, 0, 0);
  legend(needed <= row.width() ? beside : area, entries);
  cut_top(area, 6);
}

void Scene::legend(QRectF& area, const std::vector<LegendEntry>& entries) {
  QRectF row;
  for (const LegendEntry& entry : entries) {
    const double width = width_of(entry.name, muted());
    if (kSwatch + width > row.width()) row = cut_top(area, kLegendRow);
    fill(cut_left(row, kSwatch).adjusted(0, 4, -5, -4), entry.colour, 2);
    text(row, entry.name, muted());
    cut_left(row, width + kLegendGap);
  }
}

void Scene::message(const QRectF& area, std::string_view title, std::string_view advice) {
  const double margin = std::max(8.0, (area.width() - 480) / 2);
  QRectF rest = area.adjusted(margin, std::max(0.0, area.height() / 2 - 44), -margin, 0);
  text(cut_top(rest, 28), title, {.size = 14, .bold = true, .align = Qt::AlignHCenter});
  paragraph(rest, advice, muted(Qt::AlignHCenter, 12));
}

double Scene::link(const QRectF& area, const std::string& id, std::string_view line, std::function<void()> follow) {
  const QColor colour = theme().dark ? theme().accent.lighter(120) : theme().accent;
  const QRectF used(area.topLeft(), QSizeF(text(area, line, {colour}), area.height()));
  const double baseline = used.center().y() + 7;
  if (is_hovered(id)) this->line({used.left(), baseline}, {used.right(), baseline}, colour);
  add({.area = used, .id = id, .click = [follow = std::move(follow)](QPointF) { follow(); }});
  return used.width();
}

void Scene::x_axis(const QRectF& plot, double from, double to, Unit unit) {
  for (const Tick& tick : ticks(from, to, plot.width() / 120, unit)) {
    const double x = std::floor(plot.left() + (tick.value - from) / (to - from) * plot.width());
    const double half = width_of(tick.label, muted()) / 2;
    line({x, plot.top()}, {x, plot.bottom() + 3}, faded(theme().line, 0.7));
    if (x + half < bounds.right()) text({x - half, plot.bottom() + 3, 2 * half + 2, 16}, tick.label, muted());
  }
}

void Scene::y_axis(const QRectF& plot, double from, double to, Unit unit) {
  for (const Tick& tick : ticks(from, to, std::max(2.0, plot.height() / 42), unit)) {
    const double y = std::floor(plot.bottom() - (tick.value - from) / (to - from) * plot.height());
    line({plot.left(), y}, {plot.right(), y}, faded(theme().line, 0.7));
    text({plot.left() - 76, y - 8, 70, 16}, tick.label, muted(Qt::AlignRight));
  }
}

}  // namespace meshwright::gui
