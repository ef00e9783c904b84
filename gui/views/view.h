#pragma once

#include <memory>
#include <optional>
#include <string>

#include "gui/app/workspace.h"
#include "gui/paint/canvas.h"

class QBoxLayout;

namespace meshwright::gui {

/// A tab of the window: one picture of the workspace, below any controls of its own.
class View : public Canvas {
 public:
  View(Workspace& workspace, const QString& name);

  /// Whether the workspace holds what it draws.
  virtual bool applies() const { return true; }
  /// Of the views that apply, a job opens in the one with the highest.
  enum class Precedence : std::uint8_t { kLast, kAnyPlan, kThisPlan, kMeasurement };
  virtual Precedence precedence() const { return Precedence::kLast; }
  /// The picture with its controls.
  QWidget* page() const { return page_; }
  /// Why there is no picture, if work for it failed.
  const std::optional<Failure>& failure() const { return failure_; }

 protected:
  /// Called when the view is in sight and the analysis is new, so that hidden views cost nothing.
  virtual void refresh(const SharedAnalysis& /*analysis*/) {}
  /// Called when another job is opened.
  virtual void forget() {}

  /// Sets `result` to a `Data(analysis, cancel)` made in the background, then calls `then`.
  template <typename Data>
  void derive(
      std::shared_ptr<const Data>& result, const SharedAnalysis& analysis, std::function<void()> then = [] {}) {
    background_.start([analysis](CancelToken cancel) { return std::make_shared<const Data>(analysis, cancel); },
                      [this, &result, then](std::shared_ptr<const Data> data) {
                        result = std::move(data);
                        then();
                        changed();
                      },
                      on_failure());
  }
  std::function<void(const Failure&)> on_failure();
  void clear_failure() { failure_.reset(); }

  /// The area to draw in; nothing if there is no data or it failed, and then the scene says so.
  std::optional<QRectF> begin(Scene& scene, bool has_data);
  /// The row of controls, made on first use. `caption` goes ahead of the control.
  QBoxLayout* tools();
  void add_tool(const QString& caption, QWidget* control, int stretch = 0);
  bool is_lit(Rank rank) const;

  void dismissed() override { workspace_.select(kNone); }
  void hovered(const std::vector<Rank>& ranks) override { workspace_.light(ranks); }
  void showEvent(QShowEvent* event) override;

  Workspace& workspace_;

 private:
  void catch_up();

  QWidget* page_;
  QBoxLayout* tools_ = nullptr;
  bool stale_ = true;
  std::optional<Failure> failure_;
  Background background_;
};

/// A view with the shared time axis, and Perfetto's keys for it.
class TimeView : public View {
 public:
  using View::View;

 protected:
  virtual const TimeWindow& window() const { return workspace_.selection().window; }
  virtual void show_time(const TimeWindow& window) { workspace_.show_time(window); }
  /// Draws the axis below the plot and lets it be dragged. Call it first, and finish_time_plot last.
  void begin_time_plot(Scene& scene, const QRectF& plot);
  void finish_time_plot(Scene& scene);
  double x_of(double seconds) const;
  double time_at(double x) const { return window().time_at((x - plot_.left()) / plot_.width()); }
  /// Backspace comes back from it.
  void zoom_to(double from_s, double to_s);

  void wheelEvent(QWheelEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;

 private:
  void drag(QPointF to, bool released);
  double pivot() const;

  QRectF plot_;
  std::optional<std::pair<double, double>> marked_;  // in pixels, during a drag
  std::optional<TimeWindow> panned_from_;
  std::vector<TimeWindow> earlier_;
};

View* make_mesh_view(Workspace& workspace);
View* make_reshard_view(Workspace& workspace);
View* make_pipeline_view(Workspace& workspace);
View* make_timeline_view(Workspace& workspace);
View* make_memory_view(Workspace& workspace);
View* make_traffic_view(Workspace& workspace);
View* make_search_view(Workspace& workspace);
View* make_sweep_view(Workspace& workspace);
View* make_runs_view(Workspace& workspace);
View* make_trace_view(Workspace& workspace);

}  // namespace meshwright::gui
