#include "gui/window/run_button.h"

#include <QBoxLayout>
#include <QLabel>
#include <QMessageBox>
#include <QProgressBar>
#include <QPushButton>
#include <QThread>

#include "gui/app/strings.h"
#include "model/base/units.h"

namespace meshwright::gui {

RunButton::RunButton(Workspace& workspace)
    : workspace_(workspace), status_(new QLabel), bar_(new QProgressBar), button_(new QPushButton) {
  status_->setTextFormat(Qt::PlainText);
  status_->setProperty("role", "caption");
  status_->setMaximumWidth(190);
  bar_->setRange(0, 0);
  bar_->setFixedWidth(56);
  button_->setObjectName("run");
  button_->setProperty("role", "primary");
  button_->setToolTip("Execute the job on this machine, and set the result beside its prediction (Ctrl+R)");
  auto* row = new QHBoxLayout(this);
  row->setContentsMargins(0, 0, 16, 4);
  for (QWidget* part : std::initializer_list<QWidget*>{status_, bar_, button_}) row->addWidget(part);
  connect(button_, &QPushButton::clicked, this, [this] { runner_.is_running() ? runner_.cancel() : run(); });
  connect(&runner_, &Runner::progressed, status_, &QLabel::setText);
  connect(&runner_, &Runner::ended, this, &RunButton::finish);
  connect(&workspace, &Workspace::progressed, this, &RunButton::show_state);
  show_state();
}

void RunButton::run(const QStringList& options) {
  if (runner_.is_running() || !workspace_.analysis() || workspace_.failure()) return;
  const int ranks = workspace_.analysis()->plan().ranks(), cores = QThread::idealThreadCount();
  if (ranks > std::max(16, cores)) {
    const std::string question = fmt::format("This starts {} processes on this machine's {}. Run it?",
                                             format_count(ranks), format_count(cores, "core"));
    if (QMessageBox::question(this, "Run", qt(question), QMessageBox::Yes | QMessageBox::Cancel, QMessageBox::Cancel) !=
        QMessageBox::Yes)
      return;
  }
  runner_.start(workspace_, options);
  show_state();
}

void RunButton::show_state() {
  const bool running = runner_.is_running();
  status_->setVisible(running);
  bar_->setVisible(running);
  button_->setText(running ? "Cancel" : "Run here");
  button_->setEnabled(running || (workspace_.analysis() && !workspace_.failure()));
}

void RunButton::finish(qint64 run, bool failed, const QString& message) {
  show_state();
  Q_EMIT workspace_.said(message);
  Q_EMIT workspace_.runs_changed(run);
  if (run != 0) Q_EMIT workspace_.view_wanted("runs");
  const bool timed_only = workspace_.analysis() && !workspace_.analysis()->plan().timed_only.empty();
  if (failed)
    show_problem(this, "The run failed",
                 timed_only ? message + "\n\nRun ▸ Run with timed compute runs it without its arithmetic." : message);
}

void show_problem(QWidget* parent, const QString& title, const QString& cause) {
  auto* box = new QMessageBox(QMessageBox::Warning, title, title + "\n\n" + cause.left(2000), QMessageBox::Ok, parent);
  box->setTextFormat(Qt::PlainText);
  box->setAttribute(Qt::WA_DeleteOnClose);
  box->open();
}

}  // namespace meshwright::gui
