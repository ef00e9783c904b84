#pragma once

#include <QWidget>
#include <functional>
#include <string>
#include <vector>

#include "gui/paint/scene.h"

namespace meshwright::gui {

/// A picture that is drawn afresh each time. The spots that it leaves take the pointer and the keyboard: arrow keys
/// move between them, Enter or Space clicks, and Shift with an arrow drags.
class Canvas : public QWidget {
 public:
  Canvas();

  /// As SVG if the path ends so, else as PNG at twice the size. Throws InputError or RunError.
  void export_to(const std::string& path, const std::string& caption);
  /// Where a spot is; null if it is not in sight.
  QRectF area_of(std::string_view id);
  /// Call after changing what is drawn from, since spots may point into it.
  void changed();

 protected:
  virtual void draw(Scene& scene) = 0;
  /// A click on no spot, or Escape.
  virtual void dismissed() {}
  virtual void hovered(const std::vector<std::int32_t>& /*ranks*/) {}

  /// Makes the area scroll over content of this height, and returns how far it has. One area a picture.
  double scrolled(Scene& scene, const QRectF& area, double content_height);
  void scroll_to(double offset);
  /// Scrolls until this part of the content is in sight.
  void reveal(double top, double height);
  QPointF pointer() const { return pointer_; }
  QPointF pressed_at() const { return pressed_at_; }

  void paintEvent(QPaintEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  void mouseReleaseEvent(QMouseEvent* event) override;
  void wheelEvent(QWheelEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;
  void leaveEvent(QEvent* event) override;

 private:
  /// The topmost spot there that passes, or an empty one. It is a copy, since acting on it may redraw.
  Spot spot_at(QPointF point, const std::function<bool(const Spot&)>& passes) const;
  Spot focused_spot() const;
  void move_focus(int direction);

  std::vector<Spot> spots_;
  std::string hovered_id_, focused_id_;
  QPointF pointer_{-1, -1}, pressed_at_;
  std::function<void(QPointF, bool)> drag_;
  bool dragging_ = false;
  double scroll_ = 0, scroll_room_ = 0, scroll_page_ = 0;
};

}  // namespace meshwright::gui
