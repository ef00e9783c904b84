#include "gui/app/runner.h"

#include <QCoreApplication>

#include "gui/app/strings.h"
#include "gui/app/workspace.h"
#include "model/base/document.h"
#include "model/base/units.h"

namespace meshwright::gui {
namespace {

constexpr int kGraceMilliseconds = 3000;

/// The keys of `meshwright run --json` that the window shows.
struct Answer {
  qint64 run_id = 0;
  double time_s = 0, predicted_time_s = 0;
  std::optional<std::string> check;
  std::string check_detail, error;

  static void fields(auto& self, auto&& f) {
    f("run_id", self.run_id);
    f("time_s", self.time_s);
    f("predicted_time_s", self.predicted_time_s);
    f("check", self.check);
    f("check_detail", self.check_detail);
    f("error", self.error);
  }
};

/// Empty if the program died before it answered.
Answer read_answer(const QByteArray& output) {
  try {
    const Value printed = parse_json(output.toStdString(), {});
    Answer answer;
    record::read_members([&](std::string_view key) { return Field(printed)[key]; }, answer);
    return answer;
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace

Runner::Runner() {
  grace_.setSingleShot(true);
  connect(&grace_, &QTimer::timeout, &process_, &QProcess::kill);
  connect(&process_, &QProcess::readyReadStandardError, this, &Runner::read_progress);
  connect(&process_, &QProcess::finished, this, &Runner::finish);
  connect(&process_, &QProcess::errorOccurred, this, [this](QProcess::ProcessError error) {
    if (error == QProcess::FailedToStart)
      Q_EMIT ended(0, true, "Cannot start " + process_.program() + ": " + process_.errorString());
  });
}

Runner::~Runner() {
  process_.disconnect(this);
  if (!is_running()) return;
  process_.terminate();
  process_.waitForFinished(kGraceMilliseconds);
}

void Runner::start(const Workspace& workspace, const QStringList& options) {
  if (is_running()) return;
  cancelled_ = false;
  last_line_.clear();
  QStringList arguments = {"run", "-", "cluster=local", "--json", "--db", qt(workspace.database())};
  if (!workspace.job().contains("name")) arguments << qt("name=" + to_json(workspace.name()));
  Q_EMIT progressed("starting the ranks");
  process_.setWorkingDirectory(qt(workspace.folder()));
  process_.start(QCoreApplication::applicationDirPath() + "/meshwright", arguments + options);
  if (!is_running()) return;
  process_.write(QByteArray::fromStdString(workspace.text()));
  process_.closeWriteChannel();
}

void Runner::cancel() {
  if (!is_running()) return;
  cancelled_ = true;
  process_.terminate();
  grace_.start(kGraceMilliseconds);
}

void Runner::read_progress() {
  const QStringList lines = QString::fromUtf8(process_.readAllStandardError()).split('\n', Qt::SkipEmptyParts);
  if (lines.isEmpty()) return;
  last_line_ = lines.last();
  Q_EMIT progressed(last_line_);
}

void Runner::finish() {
  grace_.stop();
  read_progress();
  const Answer answer = read_answer(process_.readAllStandardOutput());
  const qint64 run = answer.run_id;
  if (run == 0 && cancelled_) {
    Q_EMIT ended(0, false, "The run was cancelled.");
  } else if (run == 0) {
    const QString cause = answer.error.empty() ? last_line_ : qt(answer.error);
    Q_EMIT ended(0, true, cause.isEmpty() ? "It ended without a result." : cause);
  } else if (answer.check && process_.exitCode() != 0) {
    Q_EMIT ended(run, true, qt("The check failed: " + answer.check_detail));
  } else {
    Q_EMIT ended(run, false,
                 qt(fmt::format("Run {}: measured {}, predicted {}{}.", run, format_seconds(answer.time_s),
                                format_seconds(answer.predicted_time_s), answer.check ? "; the check passed" : "")));
  }
}

}  // namespace meshwright::gui
