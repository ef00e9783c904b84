// How soon the real window answers: an edit to a large job, and a frame of a timeline of a million ops.
#include <fmt/core.h>

#include <QApplication>
#include <QComboBox>
#include <QElapsedTimer>
#include <QTemporaryDir>
#include <QTest>
#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>

#include "gui/models/timeline.h"
#include "gui/views/view.h"
#include "gui/window/main_window.h"
#include "model/base/units.h"

namespace meshwright::gui {
namespace {

constexpr const char* kLargest = R"(model: deepseek-v3
gpus: 2048
batch: {global: 15360, seq: 4096}
parallel: {pp: 16, ep: 64, zero: 1, sequence_parallel: true}
recompute: full
)";

/// Milliseconds. On a busy machine, the CPU time tells more.
struct Lap {
  double wall = 0;
  double cpu = 0;
};

class Stopwatch {
 public:
  Stopwatch() { wall_.start(); }
  Lap lap() const {
    return {static_cast<double>(wall_.nsecsElapsed()) * 1e-6,
            1e3 * static_cast<double>(std::clock() - cpu_) / CLOCKS_PER_SEC};
  }

 private:
  QElapsedTimer wall_;
  std::clock_t cpu_ = std::clock();
};

void report(std::string_view what, std::vector<Lap> laps, int limit) {
  const auto spread = [&](double Lap::*time) {
    std::sort(laps.begin(), laps.end(), [&](const Lap& a, const Lap& b) { return a.*time < b.*time; });
    return fmt::format("median {:.1f} ms, p95 {:.1f} ms", laps[laps.size() / 2].*time,
                       laps[laps.size() * 95 / 100].*time);
  };
  fmt::print("{}\n  {}; limit {} ms (CPU time: {})\n", what, spread(&Lap::wall), limit, spread(&Lap::cpu));
  std::fflush(stdout);
}

/// Types the two values in turn into a field of a job.
void time_edits(MainWindow& window, const Opened& job, const char* key, std::array<const char*, 2> values,
                int limit_ms) {
  window.open(job);
  Background::settle();
  auto* field = window.findChild<QComboBox*>(key);
  auto* summary = window.findChild<QWidget*>("summary");
  std::vector<Lap> to_figures, to_picture;
  for (int edit = 0; edit < 20; ++edit) {
    const QString before = summary->accessibleName();
    QTest::keyClick(field, Qt::Key_A, Qt::ControlModifier);
    const Stopwatch timer;
    QTest::keyClicks(field, values[edit % 2]);
    while (summary->accessibleName() == before) {
      if (window.workspace().failure()) throw RunError(window.workspace().failure()->cause);
      QCoreApplication::processEvents(QEventLoop::WaitForMoreEvents);
    }
    summary->repaint();
    to_figures.push_back(timer.lap());
    Background::settle();
    window.current_view().repaint();
    to_picture.push_back(timer.lap());
  }
  report(job.name + ", from a key to the new figures", to_figures, limit_ms);
  report("The same, to the new pipeline picture", to_picture, limit_ms);
  window.workspace().document().setModified(false);
}

void time_frames(MainWindow& window) {
  Opened job = api::open_file("llama-70b");
  job.text = with_key(job.text, "batch.global", "2560");
  window.open(job);
  window.show_view("timeline");
  Background::settle();
  const std::int64_t ops = Timeline(window.workspace().analysis()->traced, {}).ops;
  if (ops < 1'000'000) throw RunError("the timeline has only {} ops", ops);
  View& view = window.current_view();
  for (const QSize size : {QSize(1366, 768), QSize(1920, 1080)}) {
    window.resize(size);
    Background::settle();
    std::vector<Lap> frames;
    // In to single ops and out again, panning at every depth.
    for (int depth = 0; depth < 60; ++depth) {
      for (const Qt::Key key : {depth < 30 ? Qt::Key_W : Qt::Key_S, Qt::Key_D, Qt::Key_D, Qt::Key_A}) {
        const Stopwatch timer;
        QTest::keyClick(&view, key);
        view.repaint();
        frames.push_back(timer.lap());
      }
    }
    report(fmt::format("Timeline of {} at {}x{}, a frame", format_count(ops, "op"), size.width(), size.height()),
           frames, 16);
  }
}

}  // namespace
}  // namespace meshwright::gui

int main(int argc, char** argv) {
  using namespace meshwright;
  using namespace meshwright::gui;
  const QTemporaryDir home;
  for (const char* variable : {"XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"}) qputenv(variable, home.path().toLocal8Bit());
  if (qEnvironmentVariableIsEmpty("QT_QPA_PLATFORM")) qputenv("QT_QPA_PLATFORM", "offscreen");
  const QApplication application(argc, argv);
  apply_theme(false);
  MainWindow window;
  window.show();
  time_edits(window, api::open_file("llama-70b"), "parallel.pp", {"5", "4"}, 200);
  time_edits(window, api::open_file("deepseek-v3"), "parallel.zero", {"0", "1"}, 300);
  time_edits(window, {.name = "deepseek-v3 on 2,048 GPUs", .text = kLargest}, "parallel.tp", {"2", "1"}, 300);
  time_frames(window);
  Background::drain();
}
