#pragma once

#include <QPainter>
#include <functional>
#include <string>
#include <vector>

#include "gui/models/axes.h"
#include "gui/paint/theme.h"

namespace meshwright::gui {

/// Each takes a strip off `area` and returns it.
QRectF cut_top(QRectF& area, double height);
QRectF cut_bottom(QRectF& area, double height);
QRectF cut_left(QRectF& area, double width);
QRectF cut_right(QRectF& area, double width);

struct TextStyle {
  QColor colour = theme().text;
  int size = 12;
  bool bold = false;
  Qt::Alignment align = Qt::AlignLeft;
};
inline TextStyle muted(Qt::Alignment align = Qt::AlignLeft, int size = 11) {
  return {theme().muted, size, false, align};
}

/// A part of a picture that answers the pointer. Those with an id and an action take the keyboard's focus too.
struct Spot {
  QRectF area;
  std::string id;
  std::function<std::string(QPointF)> tip;
  std::function<void(QPointF)> click;
  /// The ranks that light up while the pointer is here.
  std::function<std::vector<std::int32_t>(QPointF)> lights;
  std::function<void(QPointF, bool released)> drag;
  /// The keyboard's way to drag: -1 or 1.
  std::function<void(int)> nudge;
};
inline std::function<std::string(QPointF)> says(std::string text) {
  return [text = std::move(text)](QPointF) { return text; };
}

struct LegendEntry {
  std::string name;
  QColor colour;
};

/// One drawing of a picture, to the screen or a file. All text is plain.
class Scene {
 public:
  Scene(QPainter& target, const QRectF& whole, std::string hovered_id = "");

  void fill(const QRectF& area, const QColor& colour, double radius = 0);
  void outline(const QRectF& area, const QColor& colour, double width = 1, double radius = 0);
  void line(QPointF from, QPointF to, const QColor& colour, double width = 1, Qt::PenStyle style = Qt::SolidLine);
  /// A bent arrow leaves and arrives level.
  void arrow(QPointF from, QPointF to, const QColor& colour, double width = 1, bool bent = false);
  /// Clips to the area while the function draws.
  void clipped(const QRectF& area, const std::function<void()>& draw);

  /// One line, shortened to fit. Returns its width.
  double text(const QRectF& area, std::string_view line, const TextStyle& style = {});
  /// Centred, and only if it fits whole. Quick for text that recurs.
  bool label(const QRectF& area, const std::string& line, const QColor& colour, int size = 11);
  /// Wrapped. Returns its height.
  double paragraph(const QRectF& area, std::string_view lines, const TextStyle& style = {});
  double width_of(std::string_view line, const TextStyle& style = {}) const;

  /// Cuts a title row off the area, with the legend at its right or, where that is too long, below it.
  void heading(QRectF& area, std::string_view title, std::string_view note = "",
               const std::vector<LegendEntry>& entries = {});
  void legend(QRectF& area, const std::vector<LegendEntry>& entries);
  /// An empty or failed state: what is the matter, and what to do next.
  void message(const QRectF& area, std::string_view title, std::string_view advice);
  /// Returns its width.
  double link(const QRectF& area, const std::string& id, std::string_view line, std::function<void()> follow);

  /// Labels below or left of a plot, and faint lines across it.
  void x_axis(const QRectF& plot, double from, double to, Unit unit);
  void y_axis(const QRectF& plot, double from, double to, Unit unit);

  void add(Spot spot) { spots.push_back(std::move(spot)); }
  bool is_hovered(std::string_view id) const { return id == hovered_; }

  QPainter& painter;
  const QRectF bounds;
  /// The last lie on top.
  std::vector<Spot> spots;

 private:
  std::string hovered_;
};

}  // namespace meshwright::gui
