#pragma once

#include <QMainWindow>
#include <string>
#include <vector>

#include "gui/app/workspace.h"

class QSplitter;
class QStackedWidget;
class QTabBar;

namespace meshwright::gui {

class RunButton;
class View;

/// The start page, or the job's editor beside its summary and views.
class MainWindow : public QMainWindow {
 public:
  MainWindow();
  ~MainWindow() override;

  Workspace& workspace() { return workspace_; }
  /// Asks first if that would lose edits.
  void open(const Opened& opened);
  /// Throws InputError if there is no view of that name.
  void show_view(const std::string& name);
  View& current_view() const;
  /// Throws InputError or RunError.
  void export_picture(const std::string& path);

 private:
  QWidget* make_results();
  void make_menus();
  void make_view_menu();
  void make_tools_menu();
  /// Asks for a file if the path is empty.
  void open_path(std::string path);
  /// In the background, and it reports any problem. Each rank's trace is a file, and their job may come with them.
  void open_paths(const std::vector<std::string>& paths);
  /// Null, after saying why, unless the job as it stands has a result.
  SharedAnalysis current_analysis();
  bool save(bool ask_where);
  bool may_lose_edits();
  void ask_to_export();
  void show_tabs();
  void show_title();

  void closeEvent(QCloseEvent* event) override;
  void dragEnterEvent(QDragEnterEvent* event) override;
  void dropEvent(QDropEvent* event) override;

  Workspace workspace_;
  QStackedWidget* screens_;
  QSplitter* splitter_;
  QTabBar* tabs_ = nullptr;
  QStackedWidget* pages_ = nullptr;
  RunButton* run_ = nullptr;
  std::vector<View*> views_;
  /// Until someone picks a view, a job opens in the one that suits its plan.
  bool view_chosen_ = false;
  Background opener_;
};

}  // namespace meshwright::gui
