#pragma once

#include <gmock/gmock.h>

#include <QMessageBox>
#include <stdexcept>
#include <string>

#include "gui/views/view.h"
#include "gui/window/main_window.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::gui {

/// The real window, worked by clicks and keys. Each action returns once the background work has ended.
class Window : public ::testing::Test {
 protected:
  Window();

  template <typename Widget>
  Widget& find(const char* name) {
    auto* widget = window.findChild<Widget*>(name);
    if (widget == nullptr) throw std::runtime_error(std::string("no widget is named ") + name);
    return *widget;
  }

  void open(const std::string& path);
  void open_text(const std::string& text);
  /// Clicks its tab.
  View& show(const char* view);
  void click(QWidget& widget, QPointF point);
  void click(Canvas& canvas, std::string_view spot);
  void hover(Canvas& canvas, std::string_view spot);
  void drag(Canvas& canvas, QPointF from, QPointF to);
  void press(QWidget& widget, Qt::Key key, Qt::KeyboardModifiers modifiers = {});
  /// Replaces what a field of the form holds.
  void type_into(const char* key, const QString& text);
  /// Presses this button of the next question, and counts it in `questions`.
  void answer(QMessageBox::StandardButton button);
  /// Gives this path to the next file dialog.
  void choose_file(const std::string& path);
  void wait_for_run();

  Workspace& workspace() { return window.workspace(); }
  double time_s() { return workspace().analysis()->time_s(); }

  testing::TemporaryFolder folder;
  MainWindow window;
  int questions = 0;
};

inline constexpr const char* kSmallTraining = R"(# A small model.
model: llama-3.2-1b
batch: {global: 8, seq: 1024}
parallel:
  pp: 2  # two stages
  tp: 1
)";

}  // namespace meshwright::gui
