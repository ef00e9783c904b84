#pragma once

#include <QObject>
#include <QTextDocument>
#include <optional>
#include <string>
#include <vector>

#include "api/open.h"
#include "gui/app/background.h"
#include "gui/models/analysis.h"
#include "gui/models/axes.h"
#include "gui/models/job_text.h"

namespace meshwright::api {
struct ImportedTrace;
}

namespace meshwright::gui {

using api::Opened;

/// What all the views have in common.
struct Selection {
  Rank rank = kNone;
  OpIndex op = kNone;  // of that rank
  /// Under the pointer, ascending.
  std::vector<Rank> lit;
  TimeWindow window;
};

/// The open job: its text, what that comes to, and the selection. Views follow its signals and never each other.
class Workspace : public QObject {
  Q_OBJECT

 public:
  Workspace();

  /// Every edit goes through it, the form's and the views' too, so that one undo stack holds them all.
  QTextDocument& document() { return document_; }
  std::string text() const;
  const std::string& name() const { return name_; }
  const std::string& path() const { return path_; }
  /// What the job's paths are relative to.
  std::string folder() const;

  void open(const Opened& opened);
  /// Throws InputError or RunError, and then the file is as it was.
  void save(const std::string& path);
  /// Each is key=value, as on the command line; an empty value removes the key. They undo as one.
  void assign(const std::vector<std::string>& assignments);
  void replace_text(const std::string& text);

  /// As last parsed, even if it cannot be planned.
  const Value& job() const { return draft_.job; }
  /// The last kind that was plain, and its form. Null if none has been.
  const JobKind* kind() const { return draft_.kind; }
  const Form& form() const { return draft_.form; }
  /// The last that succeeded; null if none has.
  const SharedAnalysis& analysis() const { return analysis_; }
  /// Whether that is of a plan with this description.
  template <typename Description>
  bool describes() const {
    return analysis_ && analysis_->described<Description>() != nullptr;
  }
  /// Why the text as it stands has no result.
  const std::optional<Failure>& failure() const { return failure_; }
  bool is_planning() const { return planning_; }

  /// A profiler trace stays open beside whatever job is. No paths close it.
  void open_trace(const std::vector<std::string>& paths);
  void store_trace();
  const std::vector<std::string>& trace_paths() const { return trace_paths_; }
  /// Null until it has been read, and if that failed.
  const std::shared_ptr<const api::ImportedTrace>& trace() const { return trace_; }
  const std::optional<Failure>& trace_failure() const { return trace_failure_; }

  const Selection& selection() const { return selection_; }
  void select(Rank rank, OpIndex op = kNone);
  void light(std::vector<Rank> ranks);
  void show_time(const TimeWindow& window);

  const std::string& database() const { return database_; }
  api::Storage storage() const { return {.db = database_}; }
  void use_database(const std::string& path);

 Q_SIGNALS:
  void opened();
  void parsed();
  /// Planning began, failed or ended.
  void progressed();
  void analysed();
  void selected();
  void trace_changed();
  /// `newest` is a run that has just been stored, or 0.
  void runs_changed(qint64 newest);
  /// For the window to act on: it may have to ask about unsaved edits first.
  void open_wanted(const meshwright::api::Opened& opened);
  void view_wanted(const QString& name);
  void said(const QString& message);

 private:
  void parse();
  void take_draft(api::Draft draft);
  void take_analysis(SharedAnalysis analysis);
  void fail(Failure failure);

  QTextDocument document_;
  std::string name_, path_, database_, parsed_text_;
  api::Draft draft_;
  SharedAnalysis analysis_;
  std::optional<Failure> failure_;
  bool planning_ = false;
  Selection selection_;
  std::vector<std::string> trace_paths_;
  std::shared_ptr<const api::ImportedTrace> trace_;
  std::optional<Failure> trace_failure_;
  Background background_, trace_reader_, trace_storer_;
};

}  // namespace meshwright::gui
