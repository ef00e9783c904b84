#pragma once

#include <QWidget>

#include "gui/app/runner.h"
#include "gui/app/workspace.h"

class QLabel;
class QProgressBar;
class QPushButton;

namespace meshwright::gui {

/// Run, and while a run lasts, its progress and Cancel.
class RunButton : public QWidget {
 public:
  explicit RunButton(Workspace& workspace);

  /// `options` are those of `meshwright run`.
  void run(const QStringList& options = {});

 private:
  void show_state();
  void finish(qint64 run, bool failed, const QString& message);

  Workspace& workspace_;
  Runner runner_;
  QLabel* status_;
  QProgressBar* bar_;
  QPushButton* button_;
};

/// Shows a user's text as it is, without waiting for an answer.
void show_problem(QWidget* parent, const QString& title, const QString& cause);

}  // namespace meshwright::gui
