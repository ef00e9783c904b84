#pragma once

#include <QObject>
#include <QProcess>
#include <QTimer>

namespace meshwright::gui {

class Workspace;

/// Executes the open job with `meshwright run`, in a child process, so that no failure can take the window down.
class Runner : public QObject {
  Q_OBJECT

 public:
  Runner();
  ~Runner() override;

  /// On this machine, whatever cluster the job names, so that the prediction is for what gets measured.
  void start(const Workspace& workspace, const QStringList& options);
  void cancel();
  bool is_running() const { return process_.state() != QProcess::NotRunning; }

 Q_SIGNALS:
  void progressed(const QString& status);
  /// `run` is 0 if no measurement was stored.
  void ended(qint64 run, bool failed, const QString& message);

 private:
  void read_progress();
  void finish();

  QProcess process_;
  QTimer grace_;
  QString last_line_;
  bool cancelled_ = false;
};

}  // namespace meshwright::gui
