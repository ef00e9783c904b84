#include <algorithm>

#include "gui/views/trace_pictures.h"
#include "gui/views/view.h"
#include "model/base/units.h"

namespace meshwright::gui {
namespace {

/// A real run beside the job's prediction: both steps on one time axis, and the walk from one to the other.
class TraceView : public TimeView {
 public:
  explicit TraceView(Workspace& workspace) : TimeView(workspace, "trace") {
    for (const auto signal : {&Workspace::analysed, &Workspace::trace_changed}) {
      connect(&workspace, signal, this, [this] {
        outdated_ = true;
        load();
      });
    }
  }

  bool applies() const override {
    const TrainingPrediction* training =
        workspace_.analysis() ? workspace_.analysis()->predicted<TrainingPrediction>() : nullptr;
    return !workspace_.trace_paths().empty() ||
           (training != nullptr && training->measured && training->measured->time_s);
  }
  Precedence precedence() const override {
    return !workspace_.analysis() || workspace_.describes<TrainingDescription>() ? Precedence::kMeasurement
                                                                                 : Precedence::kLast;
  }

 private:
  // The measured step may be longer than the predicted one, which the other views' axis ends with.
  const TimeWindow& window() const override { return window_; }
  void show_time(const TimeWindow& window) override {
    window_ = window;
    changed();
  }

  void showEvent(QShowEvent* /*event*/) override { load(); }

  void load() {
    if (!outdated_ || !isVisible()) return;
    outdated_ = false;
    loader_.cancel();
    clear_failure();
    if (!workspace_.trace_paths().empty() && !workspace_.trace()) {
      data_.reset();
      if (workspace_.trace_failure()) on_failure()(*workspace_.trace_failure());
      return changed();
    }
    loader_.start([analysis = workspace_.analysis(), trace = workspace_.trace()](
                      CancelToken) { return std::make_shared<const BesideTrace>(analysis, trace); },
                  [this](std::shared_ptr<const BesideTrace> data) {
                    data_ = std::move(data);
                    legend_ = step_legend(data_->steps);
                    double end_s = 1e-9;
                    for (const StepLanes& step : data_->steps) end_s = std::max(end_s, step.end_s);
                    show_time(TimeWindow(end_s));
                  },
                  on_failure());
  }

  void draw(Scene& scene) override {
    if (!data_ && !failure() && !workspace_.trace_paths().empty())
      return scene.message(scene.bounds, "Reading the trace…", "");
    if (data_ && data_->steps.empty() && !workspace_.is_planning() && !workspace_.failure())
      return scene.message(scene.bounds, "No measured run", "Drop a profiler trace or a training log on the window.");
    std::optional<QRectF> area = begin(scene, data_ && !data_->steps.empty());
    if (!area) return;
    const double wanted = 80 + 22 * static_cast<double>(data_->walk.parts.size());
    draw_explanation(scene, cut_bottom(*area, std::min(std::max(wanted, 150.0), area->height() * 0.48)));
    scene.heading(*area, "A typical step", "", legend_);
    area->adjust(0, 0, 0, -30);
    begin_time_plot(scene, area->adjusted(kStepGutter, 0, 0, 0));
    draw_steps(scene, *area, data_->steps, window_);
    finish_time_plot(scene);
  }

  void draw_explanation(Scene& scene, QRectF area) {
    const Walk& walk = data_->walk;
    QRectF words = cut_right(area, area.width() * 0.36).adjusted(26, 4, 0, 0);
    scene.heading(area, data_->predicted ? "From predicted to measured" : "Where a rank's step goes",
                  format_change(walk.first_s, walk.second_s));
    draw_walk(scene, area, walk, data_->predicted ? "predicted" : "", "measured");
    if (workspace_.trace()) {
      QRectF links = cut_bottom(words, 18);
      cut_left(links, scene.link(links, "store", "Store it as a run", [this] { workspace_.store_trace(); }) + 18);
      scene.link(links, "close", "Close the trace", [this] { workspace_.open_trace({}); });
    }
    const auto say = [&](const std::string& text, const TextStyle& style) {
      if (words.height() > 14) scene.clipped(words, [&] { cut_top(words, scene.paragraph(words, text, style) + 8); });
    };
    if (!data_->mismatch.empty()) {
      scene.add({.area = words, .id = "mismatch"});
      say("The trace cannot be of this job: " + data_->mismatch + ".", {theme().bad});
    }
    say(data_->verdict, {});
    if (!workspace_.analysis()) say("Open the trace's job, or drop its log, to see the prediction beside it.", muted());
    for (const std::string& note : walk.notes) say(as_sentence(note), muted());
    for (std::size_t i = 0; workspace_.trace() && i < workspace_.trace()->notes.size(); ++i)
      say(as_sentence(workspace_.trace()->notes[i]), muted());
  }

  std::shared_ptr<const BesideTrace> data_;
  std::vector<LegendEntry> legend_;
  TimeWindow window_;
  bool outdated_ = true;
  Background loader_;
};

}  // namespace

View* make_trace_view(Workspace& workspace) { return new TraceView(workspace); }

}  // namespace meshwright::gui
