#include "gui/paint/canvas.h"

#include <QApplication>
#include <QBuffer>
#include <QKeyEvent>
#include <QMouseEvent>
#include <QSvgGenerator>
#include <QToolTip>
#include <algorithm>

#include "gui/app/strings.h"
#include "model/base/error.h"
#include "model/base/files.h"
#include "model/base/text.h"

namespace meshwright::gui {
namespace {

constexpr int kCaptionHeight = 30;

bool takes_focus(const Spot& spot) { return !spot.id.empty() && (spot.click || spot.nudge) && !spot.area.isEmpty(); }

}  // namespace

Canvas::Canvas() {
  setMouseTracking(true);
  setFocusPolicy(Qt::StrongFocus);
  setAttribute(Qt::WA_OpaquePaintEvent);
}

void Canvas::export_to(const std::string& path, const std::string& caption) {
  const bool is_svg = meshwright::lower(path).ends_with(".svg");
  if (!is_svg && !meshwright::lower(path).ends_with(".png"))
    throw InputError("{}: a picture's name must end in .png or .svg", path);
  const QRect page(0, 0, width(), height() + kCaptionHeight);
  const auto draw_on = [&](QPaintDevice& device) {
    QPainter painter(&device);
    Scene scene(painter, rect());
    scene.fill(page, theme().paper);
    draw(scene);
    // SVG has no clipping here, so this also covers what scrolls past the edge.
    scene.fill(QRectF(0, height(), width(), kCaptionHeight), theme().panel);
    scene.text(QRectF(16, height(), width() - 32, kCaptionHeight), caption, muted());
  };
  QBuffer bytes;
  if (is_svg) {
    QSvgGenerator svg;
    svg.setOutputDevice(&bytes);
    svg.setResolution(logicalDpiY());
    svg.setSize(page.size());
    svg.setViewBox(page);
    svg.setTitle(qt(printable(caption)).toHtmlEscaped());
    svg.setDescription("Drawn by meshwright");
    draw_on(svg);
  } else {
    QImage image(page.size() * 2, QImage::Format_RGB32);
    image.setDevicePixelRatio(2);
    draw_on(image);
    if (!image.save(&bytes, "PNG")) throw RunError("{}: the picture cannot be encoded", path);
  }
  write_file(path, bytes.data().toStdString());
  changed();
}

QRectF Canvas::area_of(std::string_view id) {
  grab();
  const auto found = std::find_if(spots_.begin(), spots_.end(), [&](const Spot& spot) { return spot.id == id; });
  return found == spots_.end() ? QRectF() : found->area;
}

void Canvas::changed() {
  spots_.clear();
  update();
}

double Canvas::scrolled(Scene& scene, const QRectF& area, double content_height) {
  scroll_page_ = area.height();
  scroll_room_ = std::max(0.0, content_height - area.height());
  scroll_ = std::clamp(scroll_, 0.0, scroll_room_);
  if (scroll_room_ > 0) {
    const double thumb = std::max(24.0, area.height() * area.height() / content_height), travel = area.height() - thumb;
    const QRectF gutter(area.right() + 2, area.top(), 12, area.height());
    scene.fill({gutter.left() + 3, area.top() + travel * scroll_ / scroll_room_, 5, thumb}, theme().faint, 2.5);
    const auto follow = [=, this](QPointF point) {
      scroll_to((point.y() - area.top() - thumb / 2) / std::max(travel, 1.0) * scroll_room_);
    };
    scene.add({.area = gutter, .click = follow, .drag = [follow](QPointF point, bool) { follow(point); }});
  }
  return std::round(scroll_);
}

void Canvas::scroll_to(double offset) {
  scroll_ = offset;
  update();
}

void Canvas::reveal(double top, double height) {
  scroll_to(std::min(top, std::max(scroll_, top + height - scroll_page_)));
}

void Canvas::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  Scene scene(painter, rect(), hovered_id_);
  scene.fill(rect(), theme().paper);
  scroll_room_ = 0;
  draw(scene);
  spots_ = std::move(scene.spots);
  const QRectF focus = focused_spot().area;
  if (hasFocus() && !focus.isEmpty()) scene.outline(focus.adjusted(-2, -2, 2, 2), theme().accent, 2, 4);
}

Spot Canvas::spot_at(QPointF point, const std::function<bool(const Spot&)>& passes) const {
  const auto found = std::find_if(spots_.rbegin(), spots_.rend(),
                                  [&](const Spot& spot) { return spot.area.contains(point) && passes(spot); });
  return found == spots_.rend() ? Spot() : *found;
}

Spot Canvas::focused_spot() const {
  const auto found = std::find_if(spots_.begin(), spots_.end(),
                                  [&](const Spot& spot) { return spot.id == focused_id_ && takes_focus(spot); });
  return found == spots_.end() ? Spot() : *found;
}

void Canvas::mousePressEvent(QMouseEvent* event) {
  if (event->button() != Qt::LeftButton) return;
  pressed_at_ = pointer_ = event->position();
  focused_id_.clear();
  dragging_ = false;
  drag_ = spot_at(pressed_at_, [](const Spot& spot) { return bool(spot.drag); }).drag;
}

void Canvas::mouseMoveEvent(QMouseEvent* event) {
  pointer_ = event->position();
  if (drag_ && event->buttons().testFlag(Qt::LeftButton)) {
    dragging_ |= (pointer_ - pressed_at_).manhattanLength() >= 4;
    if (dragging_) drag_(pointer_, false);
    return;
  }
  const Spot spot = spot_at(pointer_, [](const Spot&) { return true; });
  setCursor(spot.nudge ? Qt::SplitHCursor : takes_focus(spot) ? Qt::PointingHandCursor : Qt::ArrowCursor);
  QToolTip::showText(event->globalPosition().toPoint(), as_tooltip(spot.tip ? spot.tip(pointer_) : ""), this);
  if (std::exchange(hovered_id_, spot.id) != spot.id) update();
  hovered(spot.lights ? spot.lights(pointer_) : std::vector<std::int32_t>());
}

void Canvas::mouseReleaseEvent(QMouseEvent* event) {
  if (event->button() != Qt::LeftButton) return;
  const auto drag = std::exchange(drag_, nullptr);
  if (std::exchange(dragging_, false)) return drag(event->position(), true);
  const Spot spot = spot_at(event->position(), [](const Spot& candidate) { return bool(candidate.click); });
  spot.click ? spot.click(event->position()) : dismissed();
  update();
}

void Canvas::wheelEvent(QWheelEvent* event) { scroll_to(scroll_ - event->angleDelta().y() / 2.0); }

void Canvas::move_focus(int direction) {
  std::vector<const Spot*> stops;
  for (const Spot& spot : spots_) {
    if (takes_focus(spot)) stops.push_back(&spot);
  }
  if (stops.empty()) return;
  const auto at = std::find_if(stops.begin(), stops.end(), [&](const Spot* spot) { return spot->id == focused_id_; });
  const Spot next =
      *stops[at == stops.end() ? 0 : (at - stops.begin() + direction + std::ssize(stops)) % std::ssize(stops)];
  focused_id_ = next.id;
  QToolTip::showText(mapToGlobal(next.area.bottomLeft().toPoint()),
                     as_tooltip(next.tip ? next.tip(next.area.center()) : ""), this);
  update();
  hovered(next.lights ? next.lights(next.area.center()) : std::vector<std::int32_t>());
}

void Canvas::keyPressEvent(QKeyEvent* event) {
  const int key = event->key();
  const Spot spot = focused_spot();
  const int direction = key == Qt::Key_Right || key == Qt::Key_Down ? 1
                        : key == Qt::Key_Left || key == Qt::Key_Up  ? -1
                                                                    : 0;
  if (direction != 0) {
    spot.nudge && event->modifiers().testFlag(Qt::ShiftModifier) ? spot.nudge(direction) : move_focus(direction);
  } else if (spot.click && (key == Qt::Key_Return || key == Qt::Key_Enter || key == Qt::Key_Space)) {
    spot.click(spot.area.center());
  } else if (key == Qt::Key_PageDown || key == Qt::Key_PageUp) {
    scroll_to(scroll_ + (key == Qt::Key_PageDown ? 0.8 : -0.8) * scroll_page_);
  } else if (key == Qt::Key_Escape) {
    focused_id_.clear();
    dismissed();
  } else {
    return QWidget::keyPressEvent(event);
  }
  update();
}

void Canvas::leaveEvent(QEvent* /*event*/) {
  pointer_ = {-1, -1};
  hovered_id_.clear();
  hovered({});
  update();
}

}  // namespace meshwright::gui
