#include "tests/gui/driver.h"

#include <QApplication>
#include <QComboBox>
#include <QFileDialog>
#include <QLineEdit>
#include <QPushButton>
#include <QSettings>
#include <QTabBar>
#include <QTest>
#include <QTimer>

namespace meshwright::gui {
namespace {

void move_pointer(QWidget& widget, QPointF to, Qt::MouseButtons buttons) {
  QMouseEvent event(QEvent::MouseMove, to, widget.mapToGlobal(to), Qt::NoButton, buttons, {});
  QApplication::sendEvent(&widget, &event);
}

QPointF middle_of(Canvas& canvas, std::string_view spot) {
  const QRectF area = canvas.area_of(spot);
  if (area.isEmpty()) throw std::runtime_error("the picture does not show " + std::string(spot));
  return area.center();
}

}  // namespace

Window::Window() {
  QSettings().clear();
  workspace().use_database(folder / "runs.db");
  window.show();
  EXPECT_TRUE(QTest::qWaitForWindowActive(&window));
}

void Window::open(const std::string& path) {
  window.open(api::open_file(path));
  Background::settle();
}

void Window::open_text(const std::string& text) { open(folder.write("job.yaml", text)); }

View& Window::show(const char* view) {
  auto& tabs = find<QTabBar>("views");
  for (int tab = 0; tab < tabs.count(); ++tab) {
    if (tabs.tabText(tab).toLower() == view) click(tabs, tabs.tabRect(tab).center());
  }
  EXPECT_EQ(window.current_view().objectName().toStdString(), view);
  window.current_view().grab();
  return window.current_view();
}

void Window::click(QWidget& widget, QPointF point) {
  QTest::mouseClick(&widget, Qt::LeftButton, {}, point.toPoint());
  Background::settle();
}

void Window::click(Canvas& canvas, std::string_view spot) { click(canvas, middle_of(canvas, spot)); }

void Window::hover(Canvas& canvas, std::string_view spot) {
  move_pointer(canvas, middle_of(canvas, spot), Qt::NoButton);
}

void Window::drag(Canvas& canvas, QPointF from, QPointF to) {
  QTest::mousePress(&canvas, Qt::LeftButton, {}, from.toPoint());
  move_pointer(canvas, to, Qt::LeftButton);
  QTest::mouseRelease(&canvas, Qt::LeftButton, {}, to.toPoint());
  Background::settle();
}

void Window::press(QWidget& widget, Qt::Key key, Qt::KeyboardModifiers modifiers) {
  QTest::keyClick(&widget, key, modifiers);
  Background::settle();
  widget.grab();
}

void Window::type_into(const char* key, const QString& text) {
  auto& field = find<QComboBox>(key);
  field.setFocus();
  QTest::keyClick(&field, Qt::Key_A, Qt::ControlModifier);
  QTest::keyClicks(&field, text);
  Background::settle();
}

void Window::answer(QMessageBox::StandardButton button) {
  QTimer::singleShot(0, &window, [this, button] {
    auto* box = qobject_cast<QMessageBox*>(QApplication::activeModalWidget());
    if (box == nullptr) return;
    ++questions;
    box->button(button)->click();
  });
}

void Window::choose_file(const std::string& path) {
  QTimer::singleShot(0, &window, [path] {
    auto* dialog = qobject_cast<QFileDialog*>(QApplication::activeModalWidget());
    if (dialog == nullptr) return;
    dialog->findChild<QLineEdit*>("fileNameEdit")->setText(QString::fromStdString(path));
    static_cast<QDialog*>(dialog)->accept();
  });
}

void Window::wait_for_run() {
  ASSERT_TRUE(QTest::qWaitFor([&] { return find<QPushButton>("run").text() != "Cancel"; }, 300'000));
  Background::settle();
}

}  // namespace meshwright::gui

int main(int argc, char** argv) {
  using namespace meshwright;
  ::testing::InitGoogleMock(&argc, argv);
  const meshwright::testing::TemporaryFolder home;
  for (const char* variable : {"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR"})
    qputenv(variable, home.path().c_str());
  if (qEnvironmentVariableIsEmpty("QT_QPA_PLATFORM")) qputenv("QT_QPA_PLATFORM", "offscreen");
  // The offscreen platform warns of each thing that it lacks.
  qputenv("QT_LOGGING_RULES", "default.warning=false");
  const QApplication application(argc, argv);
  QApplication::setOrganizationName("meshwright");
  gui::apply_theme(false);
  const int status = RUN_ALL_TESTS();
  gui::Background::drain();
  return status;
}
