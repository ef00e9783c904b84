#include "gui/views/view.h"

#include <QBoxLayout>
#include <QGuiApplication>
#include <QKeyEvent>
#include <QLabel>
#include <algorithm>
#include <cmath>

#include "model/base/units.h"

namespace meshwright::gui {
namespace {

constexpr double kZoomStep = 1.5, kPanStep = 0.15;

/// W, A, S and D go by their place on the keyboard, whatever its layout. X11 and Wayland number keys alike.
int key_by_place(const QKeyEvent& event) {
  constexpr std::pair<quint32, int> kPlaces[] = {{25, Qt::Key_W}, {38, Qt::Key_A}, {39, Qt::Key_S}, {40, Qt::Key_D}};
  for (const auto& [code, key] : kPlaces) {
    if (event.nativeScanCode() == code) return key;
  }
  return event.key();
}

}  // namespace

View::View(Workspace& workspace, const QString& name) : workspace_(workspace), page_(new QWidget) {
  setObjectName(name);
  setAccessibleName(name + " view");
  setMinimumSize(480, 160);
  auto* column = new QVBoxLayout(page_);
  column->setContentsMargins({});
  column->setSpacing(0);
  column->addWidget(this, 1);
  connect(&workspace, &Workspace::opened, this, [this] {
    background_.cancel();
    failure_.reset();
    forget();
    scroll_to(0);
    changed();
  });
  connect(&workspace, &Workspace::analysed, this, [this] {
    stale_ = true;
    catch_up();
  });
  connect(&workspace, &Workspace::selected, this, qOverload<>(&QWidget::update));
  connect(&workspace, &Workspace::progressed, this, qOverload<>(&QWidget::update));
}

void View::showEvent(QShowEvent* /*event*/) { catch_up(); }

void View::catch_up() {
  const SharedAnalysis& analysis = workspace_.analysis();
  if (!stale_ || !isVisible() || !analysis || !applies()) return;
  stale_ = false;
  failure_.reset();
  refresh(analysis);
}

std::function<void(const Failure&)> View::on_failure() {
  return [this](const Failure& failure) {
    failure_ = failure;
    changed();
  };
}

std::optional<QRectF> View::begin(Scene& scene, bool has_data) {
  if (failure_) {
    scene.message(scene.bounds, "This cannot be shown", failure_->cause);
  } else if (has_data) {
    return scene.bounds.adjusted(16, 10, -16, -10);
  } else if (workspace_.is_planning() || workspace_.analysis()) {
    scene.message(scene.bounds, "Working…", "");
  } else {
    scene.message(
        scene.bounds, "Nothing to show yet",
        workspace_.failure() ? "Mend the job on the left." : "Open a job, or pick an example with File ▸ Start page.");
  }
  return std::nullopt;
}

QBoxLayout* View::tools() {
  if (tools_ == nullptr) {
    tools_ = new QHBoxLayout;
    tools_->setContentsMargins(16, 8, 16, 0);
    tools_->setSpacing(7);
    static_cast<QBoxLayout*>(page_->layout())->insertLayout(0, tools_);
  }
  return tools_;
}

void View::add_tool(const QString& caption, QWidget* control, int stretch) {
  if (!caption.isEmpty()) {
    auto* label = new QLabel(caption);
    label->setProperty("role", "caption");
    label->setBuddy(control);
    if (tools()->count() > 0) tools()->addSpacing(6);
    tools()->addWidget(label);
  }
  tools()->addWidget(control, stretch);
}

bool View::is_lit(Rank rank) const {
  const std::vector<Rank>& lit = workspace_.selection().lit;
  return lit.empty() ? rank == workspace_.selection().rank : std::binary_search(lit.begin(), lit.end(), rank);
}

void TimeView::begin_time_plot(Scene& scene, const QRectF& plot) {
  plot_ = plot;
  scene.x_axis(plot, window().begin(), window().end(), Unit::kSeconds);
  scene.add({.area = plot.adjusted(0, 0, 0, 20), .id = "time", .drag = [this](QPointF to, bool released) {
               drag(to, released);
             }});
}

void TimeView::finish_time_plot(Scene& scene) {
  if (!marked_) return;
  const auto [left, right] = *marked_;
  QColor veil = theme().accent;
  veil.setAlpha(50);
  scene.fill({left, plot_.top(), right - left, plot_.height()}, veil);
  const QRectF badge((left + right) / 2 - 36, plot_.top() + 4, 72, 20);
  scene.fill(badge, theme().accent, 4);
  scene.label(badge, format_seconds(time_at(right) - time_at(left)), Qt::white);
}

// Far-off times stay within what a painter can take.
double TimeView::x_of(double seconds) const {
  return plot_.left() + std::clamp(window().share_of(seconds), -20.0, 20.0) * plot_.width();
}

void TimeView::zoom_to(double from_s, double to_s) {
  earlier_.push_back(window());
  show_time(window().showing(from_s, to_s));
}

void TimeView::drag(QPointF to, bool released) {
  const double from = pressed_at().x(), x = std::clamp(to.x(), plot_.left(), plot_.right());
  if (!marked_ && !panned_from_ && QGuiApplication::keyboardModifiers().testFlag(Qt::ShiftModifier))
    panned_from_ = window();
  if (panned_from_) {
    show_time(panned_from_->panned((from - to.x()) / plot_.width()));
  } else {
    marked_ = std::pair(std::min(from, x), std::max(from, x));
    if (released && std::abs(x - from) >= 4) zoom_to(time_at(marked_->first), time_at(marked_->second));
  }
  if (released) {
    marked_.reset();
    panned_from_.reset();
  }
  update();
}

double TimeView::pivot() const {
  return plot_.contains(pointer()) ? (pointer().x() - plot_.left()) / plot_.width() : 0.5;
}

void TimeView::wheelEvent(QWheelEvent* event) {
  const QPoint turn = event->angleDelta();
  if (event->modifiers().testFlag(Qt::ControlModifier)) {
    show_time(window().zoomed(std::pow(kZoomStep, turn.y() / 120.0), pivot()));
  } else if (std::abs(turn.x()) > std::abs(turn.y()) || event->modifiers().testFlag(Qt::ShiftModifier)) {
    show_time(window().panned(-kPanStep * (turn.x() + turn.y()) / 120));
  } else {
    View::wheelEvent(event);
  }
}

void TimeView::keyPressEvent(QKeyEvent* event) {
  const int key = event->modifiers().testFlag(Qt::ControlModifier) ? 0 : key_by_place(*event);
  if (key == Qt::Key_W || key == Qt::Key_S) {
    show_time(window().zoomed(key == Qt::Key_W ? kZoomStep : 1 / kZoomStep, pivot()));
  } else if (key == Qt::Key_A || key == Qt::Key_D) {
    show_time(window().panned(key == Qt::Key_A ? -kPanStep : kPanStep));
  } else if (key == Qt::Key_Backspace && !earlier_.empty()) {
    show_time(window().showing(earlier_.back().begin(), earlier_.back().end()));
    earlier_.pop_back();
  } else if (key == Qt::Key_Backspace || key == Qt::Key_Home || key == Qt::Key_F) {
    show_time(TimeWindow(window().total()));
  } else {
    View::keyPressEvent(event);
  }
}

}  // namespace meshwright::gui
