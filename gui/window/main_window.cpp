#include "gui/window/main_window.h"

#include <QApplication>
#include <QBoxLayout>
#include <QClipboard>
#include <QCloseEvent>
#include <QFileDialog>
#include <QMenuBar>
#include <QMessageBox>
#include <QMimeData>
#include <QSettings>
#include <QSplitter>
#include <QStackedWidget>
#include <QStatusBar>
#include <QTabBar>
#include <algorithm>

#include "gui/app/strings.h"
#include "gui/dialogs/tasks.h"
#include "gui/editor/job_editor.h"
#include "gui/views/view.h"
#include "gui/window/run_button.h"
#include "gui/window/start_page.h"
#include "gui/window/summary_bar.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/base/version.h"

namespace meshwright::gui {
namespace {

constexpr int kMessageMilliseconds = 12'000, kEditorWidth = 340;

constexpr const char* kKeys = R"(<table cellspacing="5">
<tr><th colspan="2" align="left">Any picture</th></tr>
<tr><td>Arrow keys, Enter</td><td>Move between its parts, and click one</td></tr>
<tr><td>Shift and an arrow</td><td>Move a pipeline split</td></tr>
<tr><td>Page Up, Page Down</td><td>Scroll</td></tr>
<tr><td>Esc</td><td>Clear the selection</td></tr>
<tr><th colspan="2" align="left">Any time axis</th></tr>
<tr><td>W, S, or Ctrl and the wheel</td><td>Zoom in and out</td></tr>
<tr><td>A, D, or Shift and a drag</td><td>Pan</td></tr>
<tr><td>Drag, Backspace</td><td>Zoom to a range, and back</td></tr>
<tr><td>Home</td><td>Show the whole step</td></tr>
<tr><th colspan="2" align="left">Timeline</th></tr>
<tr><td>, and .</td><td>The op before and after; Up and Down change track</td></tr>
<tr><td>[ and ]</td><td>What the op waited for, and where it sends</td></tr>
<tr><td>F</td><td>Fit the selected op</td></tr>
<tr><td>C</td><td>The critical path</td></tr>
<tr><td>/</td><td>Find ops</td></tr></table>)";

template <typename Function>
void add_action(QMenu* menu, const QString& text, const QKeySequence& keys, Function function) {
  QAction* action = menu->addAction(text);
  action->setShortcut(keys);
  QObject::connect(action, &QAction::triggered, menu, function);
}

}  // namespace

MainWindow::MainWindow() : screens_(new QStackedWidget), splitter_(new QSplitter) {
  setWindowIcon(QIcon(":/icon.svg"));
  setAcceptDrops(true);
  splitter_->setHandleWidth(1);
  splitter_->addWidget(new JobEditor(workspace_));
  splitter_->addWidget(make_results());
  splitter_->setStretchFactor(1, 1);
  splitter_->setCollapsible(1, false);
  splitter_->setSizes({kEditorWidth, 1026});
  screens_->addWidget(new StartPage([this](const std::string& path) { open_path(path); }));
  screens_->addWidget(splitter_);
  setCentralWidget(screens_);
  make_menus();
  statusBar()->hide();
  connect(statusBar(), &QStatusBar::messageChanged, this,
          [this](const QString& text) { statusBar()->setVisible(!text.isEmpty()); });
  connect(&workspace_, &Workspace::said, this,
          [this](const QString& text) { statusBar()->showMessage(text, kMessageMilliseconds); });
  for (const auto signal : {&Workspace::analysed, &Workspace::progressed, &Workspace::trace_changed})
    connect(&workspace_, signal, this, &MainWindow::show_tabs);
  connect(&workspace_, &Workspace::open_wanted, this, &MainWindow::open);
  connect(&workspace_, &Workspace::view_wanted, this, [this](const QString& name) { show_view(name.toStdString()); });
  connect(&workspace_.document(), &QTextDocument::modificationChanged, this, &MainWindow::show_title);

  const QSettings settings;
  resize(1366, 768);
  restoreGeometry(settings.value("geometry").toByteArray());
  splitter_->restoreState(settings.value("splitter").toByteArray());
  screens_->currentWidget()->setFocus();
  show_title();
}

// The views refer to the workspace, which as a member would die before them.
MainWindow::~MainWindow() {
  workspace_.disconnect();
  workspace_.document().disconnect(this);
  delete takeCentralWidget();
}

QWidget* MainWindow::make_results() {
  tabs_ = new QTabBar;
  tabs_->setObjectName("views");
  tabs_->setDrawBase(false);
  tabs_->setExpanding(false);
  pages_ = new QStackedWidget;
  for (const auto make : {make_mesh_view, make_reshard_view, make_pipeline_view, make_timeline_view, make_memory_view,
                          make_traffic_view, make_search_view, make_sweep_view, make_runs_view, make_trace_view}) {
    View* view = views_.emplace_back(make(workspace_));
    tabs_->addTab(view->objectName().left(1).toUpper() + view->objectName().mid(1));
    tabs_->setTabVisible(tabs_->count() - 1, view->applies());
    pages_->addWidget(view->page());
  }
  connect(tabs_, &QTabBar::currentChanged, pages_, &QStackedWidget::setCurrentIndex);
  connect(tabs_, &QTabBar::tabBarClicked, this, [this](int index) {
    if (index >= 0) show_view(views_[index]->objectName().toStdString());
  });

  auto* strip = new QWidget;
  strip->setObjectName("tabs");
  auto* row = new QHBoxLayout(strip);
  row->setContentsMargins(5, 0, 0, 0);
  row->addWidget(tabs_, 1);
  row->addWidget(run_ = new RunButton(workspace_));
  auto* results = new QWidget;
  results->setObjectName("results");
  auto* column = new QVBoxLayout(results);
  column->setContentsMargins({});
  column->setSpacing(0);
  column->addWidget(new SummaryBar(workspace_));
  column->addWidget(strip);
  column->addWidget(pages_, 1);
  return results;
}

void MainWindow::make_menus() {
  QMenu* file = menuBar()->addMenu("&File");
  add_action(file, "Start &page", QKeySequence::New, [this] {
    screens_->setCurrentIndex(0);
    screens_->currentWidget()->setFocus();
  });
  add_action(file, "&Open…", QKeySequence::Open, [this] { open_path(""); });
  add_action(file, "&Save", QKeySequence::Save, [this] { save(false); });
  add_action(file, "Save &as…", {"Ctrl+Shift+S"}, [this] { save(true); });
  file->addSeparator();
  add_action(file, "&Import a framework's settings…", {}, [this] { show_task(this, workspace_, import_task()); });
  add_action(file, "Export to a &framework…", {"Ctrl+Shift+E"}, [this] {
    if (const SharedAnalysis analysis = current_analysis()) show_task(this, workspace_, export_task(analysis));
  });
  add_action(file, "&Export the picture…", {"Ctrl+E"}, [this] { ask_to_export(); });
  file->addSeparator();
  add_action(file, "&Quit", {"Ctrl+Q"}, [this] { close(); });

  QMenu* edit = menuBar()->addMenu("&Edit");
  add_action(edit, "&Undo", QKeySequence::Undo, [this] { workspace_.document().undo(); });
  add_action(edit, "&Redo", QKeySequence::Redo, [this] { workspace_.document().redo(); });
  edit->addSeparator();
  add_action(edit, "Copy as &command", {"Ctrl+Shift+C"}, [this] {
    QApplication::clipboard()->setText(qt(as_command(workspace_.job(), "sim")));
    Q_EMIT workspace_.said("Copied: " + QApplication::clipboard()->text());
  });
  add_action(edit, "Copy the &picture", {"Ctrl+Shift+P"},
             [this] { QApplication::clipboard()->setPixmap(current_view().grab()); });

  make_view_menu();
  QMenu* run = menuBar()->addMenu("&Run");
  add_action(run, "&Run here", {"Ctrl+R"}, [this] { run_->run(); });
  add_action(run, "Run and &check the result", {}, [this] { run_->run({"--check"}); });
  add_action(run, "Run with &timed compute", {}, [this] { run_->run({"--compute", "timed"}); });

  make_tools_menu();
  add_action(menuBar()->addMenu("&Help"), "&Keys", {"?"}, [this] {
    auto* box = new QMessageBox(QMessageBox::NoIcon, qt(fmt::format("meshwright {}: keys", version())), kKeys,
                                QMessageBox::Close, this);
    box->setAttribute(Qt::WA_DeleteOnClose);
    box->open();
  });
}

void MainWindow::make_tools_menu() {
  QMenu* menu = menuBar()->addMenu("&Tools");
  const auto checkpoint = [this] {
    const SharedAnalysis& analysis = workspace_.analysis();
    return analysis ? analysis->plan().job["checkpoint"].text() : std::string();
  };
  add_action(menu, "Full &report", {"Ctrl+I"}, [this] {
    if (const SharedAnalysis analysis = current_analysis()) show_task(this, workspace_, report_task(analysis));
  });
  add_action(menu, "C&alibrate to your own runs…", {},
             [this] { show_task(this, workspace_, calibrate_task(workspace_.storage())); });
  menu->addSeparator();
  add_action(menu, "&Inspect a checkpoint…", {},
             [this, checkpoint] { show_task(this, workspace_, inspect_task(checkpoint())); });
  add_action(menu, "&Convert a checkpoint…", {},
             [this, checkpoint] { show_task(this, workspace_, convert_task(checkpoint())); });
}

SharedAnalysis MainWindow::current_analysis() {
  if (workspace_.analysis() && !workspace_.failure() && !workspace_.is_planning()) return workspace_.analysis();
  Q_EMIT workspace_.said(workspace_.is_planning() ? "The job is still being planned."
                                                  : "That needs a job without errors.");
  return nullptr;
}

void MainWindow::make_view_menu() {
  QMenu* menu = menuBar()->addMenu("&View");
  for (int index = 0; index < std::ssize(views_); ++index) {
    add_action(menu, tabs_->tabText(index), {QString("Ctrl+%1").arg((index + 1) % 10)}, [this, view = views_[index]] {
      if (view->applies()) return show_view(view->objectName().toStdString());
      Q_EMIT workspace_.said("That view does not apply to this job.");
    });
  }
  menu->addSeparator();
  add_action(menu, "Show or hide the &editor", {"Ctrl+B"}, [this] {
    splitter_->setSizes({splitter_->sizes()[0] > 0 ? 0 : kEditorWidth, width() - kEditorWidth});
  });
  add_action(menu, "Light or &dark", {"Ctrl+D"}, [] {
    apply_theme(!theme().dark);
    QSettings().setValue("dark", theme().dark);
  });
}

void MainWindow::open(const Opened& opened) {
  if (!opened.settings.empty()) return show_task(this, workspace_, import_task(opened.settings, opened.settings_from));
  const bool is_database = !opened.database.empty();
  if (!is_database && opened.traces.empty() && !may_lose_edits()) return;
  if (is_database || !opened.path.empty()) StartPage::remember(is_database ? opened.database : opened.path);
  view_chosen_ = false;
  workspace_.open(opened);
  screens_->setCurrentWidget(splitter_);
  // A database or a trace alone has no job to edit or sum up.
  for (QWidget* part : {splitter_->widget(0), findChild<QWidget*>("summary")})
    part->setVisible(!workspace_.name().empty());
  current_view().setFocus();
  if (is_database) show_view("runs");
  if (!opened.traces.empty()) show_view("trace");
  show_title();
}

void MainWindow::open_path(std::string path) {
  if (path.empty()) path = QFileDialog::getOpenFileName(this, "Open", qt(workspace_.folder())).toStdString();
  if (!path.empty()) open_paths({path});
}

void MainWindow::open_paths(const std::vector<std::string>& paths) {
  opener_.start(
      [paths](CancelToken cancel) {
        std::vector<Opened> all;
        Opened traces;
        for (const std::string& path : paths) {
          cancel.check();
          Opened opened = api::open_file(path);
          opened.traces.empty() ? all.push_back(std::move(opened)) : traces.traces.push_back(opened.traces.front());
        }
        if (all.size() > 1) throw InputError("Open one job or database at a time; traces may come with it.");
        if (!traces.traces.empty()) all.push_back(std::move(traces));
        return all;
      },
      [this](const std::vector<Opened>& all) {
        for (const Opened& opened : all) open(opened);
      },
      [this](const Failure& failure) { show_problem(this, "That cannot be opened", qt(failure.text())); });
}

bool MainWindow::save(bool ask_where) {
  std::string path = workspace_.path();
  if (ask_where || path.empty())
    path = QFileDialog::getSaveFileName(this, "Save the job", qt(path.empty() ? workspace_.name() + ".yaml" : path),
                                        "Jobs (*.yaml *.yml *.json)")
               .toStdString();
  if (path.empty()) return false;
  try {
    workspace_.save(path);
  } catch (const std::exception& error) {
    show_problem(this, "The job was not saved", error.what());
    return false;
  }
  StartPage::remember(path);
  show_title();
  return true;
}

bool MainWindow::may_lose_edits() {
  if (!workspace_.document().isModified()) return true;
  const auto answer =
      QMessageBox::question(this, "Unsaved edits", "Save your edits to the job first?",
                            QMessageBox::Save | QMessageBox::Discard | QMessageBox::Cancel, QMessageBox::Save);
  return answer == QMessageBox::Discard || (answer == QMessageBox::Save && save(false));
}

View& MainWindow::current_view() const { return *views_[tabs_->currentIndex()]; }

void MainWindow::show_view(const std::string& name) {
  std::vector<std::string> names;
  for (const View* view : views_) names.push_back(view->objectName().toStdString());
  const auto found = std::find(names.begin(), names.end(), meshwright::lower(name));
  if (found == names.end()) throw InputError("--view: there is no view '{}'; {}", name, suggest(name, names));
  view_chosen_ = true;
  screens_->setCurrentWidget(splitter_);
  const auto index = static_cast<int>(found - names.begin());
  if (!tabs_->isTabVisible(index)) tabs_->setTabVisible(index, true);
  tabs_->setCurrentIndex(index);
  current_view().setFocus();
}

void MainWindow::show_tabs() {
  // What applies is known once there is a plan, or an error.
  if (workspace_.is_planning()) return;
  const bool picks = !view_chosen_ || !current_view().applies();
  QWidget* typing_in = splitter_->widget(0)->isAncestorOf(focusWidget()) ? focusWidget() : nullptr;
  if (picks) {
    const auto standing = [](const View* view) { return std::pair(view->applies(), view->precedence()); };
    show_view(std::ranges::max(views_, {}, standing)->objectName().toStdString());
    // A job that opens with an error has yet to show what suits it.
    view_chosen_ = workspace_.analysis() != nullptr || !workspace_.failure();
  }
  for (int index = 0; index < std::ssize(views_); ++index) {
    // Setting it again would cancel the layout that an earlier change asked for.
    if (tabs_->isTabVisible(index) != views_[index]->applies()) tabs_->setTabVisible(index, views_[index]->applies());
  }
  if (picks && typing_in != nullptr) typing_in->setFocus();
}

void MainWindow::show_title() {
  const QString mark = workspace_.document().isModified() ? " (edited)" : "";
  setWindowTitle(workspace_.name().empty() ? "meshwright" : qt(workspace_.name()) + mark + " - meshwright");
}

void MainWindow::export_picture(const std::string& path) {
  const SharedAnalysis& analysis = workspace_.analysis();
  std::string caption = "meshwright";
  if (analysis && current_view().objectName() != "runs")
    caption = fmt::format("{}: {} on {}, {} predicted by meshwright", workspace_.name(),
                          format_count(analysis->plan().ranks(), "rank"), analysis->cluster().name,
                          format_seconds(analysis->time_s()));
  current_view().export_to(path, caption);
}

void MainWindow::ask_to_export() {
  const QString name = qt(workspace_.name()) + "-" + current_view().objectName() + ".png";
  const QString path =
      QFileDialog::getSaveFileName(this, "Export the picture as PNG or SVG", name, "Pictures (*.png *.svg)");
  try {
    if (!path.isEmpty()) export_picture(path.toStdString());
  } catch (const std::exception& error) {
    show_problem(this, "The picture was not exported", error.what());
  }
}

void MainWindow::closeEvent(QCloseEvent* event) {
  if (!may_lose_edits()) return event->ignore();
  QSettings settings;
  settings.setValue("geometry", saveGeometry());
  settings.setValue("splitter", splitter_->saveState());
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
  if (event->mimeData()->urls().value(0).isLocalFile()) event->acceptProposedAction();
}

void MainWindow::dropEvent(QDropEvent* event) {
  std::vector<std::string> paths;
  for (const QUrl& url : event->mimeData()->urls()) {
    if (url.isLocalFile()) paths.push_back(url.toLocalFile().toStdString());
  }
  open_paths(paths);
}

}  // namespace meshwright::gui
