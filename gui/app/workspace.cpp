#include "gui/app/workspace.h"

#include <QPlainTextDocumentLayout>
#include <QTextCursor>
#include <algorithm>
#include <filesystem>

#include "api/import.h"
#include "gui/app/strings.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "model/base/syntax_error.h"
#include "model/job/job.h"

namespace meshwright::gui {
namespace {

namespace fs = std::filesystem;

using SharedTrace = std::shared_ptr<const api::ImportedTrace>;

SharedTrace read_trace(const std::vector<std::string>& paths, const api::Context& context) {
  api::ImportResult read = api::import_runs({.files = paths, .storage = {.no_store = true}}, context);
  if (!read.trace) throw InputError("{}: this is no profiler trace", paths.front());
  return std::make_shared<const api::ImportedTrace>(std::move(*read.trace));
}

}  // namespace

Workspace::Workspace() : database_(api::Storage().path()) {
  document_.setDocumentLayout(new QPlainTextDocumentLayout(&document_));
  connect(&document_, &QTextDocument::contentsChanged, this, [this] {
    // Highlighting counts as a change too.
    if (text() != parsed_text_) parse();
  });
}

std::string Workspace::text() const { return document_.toPlainText().toStdString(); }

std::string Workspace::folder() const { return fs::path(path_).parent_path(); }

void Workspace::open(const Opened& file) {
  if (!file.database.empty()) return use_database(file.database);
  if (!file.traces.empty()) return open_trace(file.traces);
  name_ = file.name;
  path_ = file.path;
  draft_ = {};
  analysis_.reset();
  failure_.reset();
  selection_ = {};
  document_.setPlainText(qt(file.text));
  document_.setModified(false);
  parse();
  Q_EMIT opened();
  Q_EMIT analysed();
}

void Workspace::open_trace(const std::vector<std::string>& paths) {
  trace_paths_ = paths;
  trace_.reset();
  trace_failure_.reset();
  trace_reader_.cancel();
  Q_EMIT trace_changed();
  if (trace_paths_.empty()) return;
  trace_reader_.request([paths](const api::Context& context) { return read_trace(paths, context); },
                        [this](SharedTrace trace) {
                          trace_ = std::move(trace);
                          Q_EMIT said("");
                          Q_EMIT trace_changed();
                        },
                        [this](const Failure& failure) {
                          trace_failure_ = failure;
                          Q_EMIT trace_changed();
                        },
                        [this](const api::Progress& progress) { Q_EMIT said(qt(progress.status)); });
}

void Workspace::store_trace() {
  const auto say = [this](const std::string& text) { Q_EMIT said(qt(text)); };
  trace_storer_.request([request = api::ImportRequest{.files = trace_paths_, .storage = storage()}](
                            const api::Context& context) { return api::import_runs(request, context).run_ids.at(0); },
                        [this, say](RunId run) {
                          say(fmt::format("Stored as run {}.", run));
                          Q_EMIT runs_changed(run);
                        },
                        [say](const Failure& failure) { say("The trace was not stored: " + failure.text()); },
                        [say](const api::Progress& progress) { say(progress.status); });
}

void Workspace::save(const std::string& path) {
  const bool moves = fs::path(path).parent_path() != folder();
  // Relative paths would point elsewhere from another folder. The parsed job is good only while it is current.
  if (moves && !failure_ && !planning_ && !(with_absolute_paths(job()) == job()))
    replace_text(to_yaml(with_absolute_paths(job())));
  write_file(path, text());
  path_ = path;
  name_ = fs::path(path).stem();
  document_.setModified(false);
  if (moves) parse();
}

void Workspace::assign(const std::vector<std::string>& assignments) {
  try {
    std::string edited = text();
    for (const std::string_view assignment : assignments) {
      const std::size_t equals = assignment.find('=');
      edited = with_key(edited, assignment.substr(0, equals), assignment.substr(equals + 1));
    }
    replace_text(edited);
  } catch (const FieldError& error) {
    background_.cancel();
    parsed_text_.clear();
    fail({"not a complete list or map", error.key});
  } catch (const InputError&) {
    Q_EMIT said("Mend the YAML first: the form cannot change text that does not parse.");
  }
}

void Workspace::replace_text(const std::string& text) {
  const QString from = document_.toPlainText(), to = qt(text);
  if (from == to) return text == parsed_text_ ? void() : parse();
  // Only the part that differs is replaced, so that the cursor and the scroll position stay.
  const auto same = std::mismatch(from.begin(), from.end(), to.begin(), to.end()).first - from.begin();
  const auto tail =
      std::mismatch(from.rbegin(), from.rend() - same, to.rbegin(), to.rend() - same).first - from.rbegin();
  QTextCursor cursor(&document_);
  cursor.setPosition(static_cast<int>(same));
  cursor.setPosition(static_cast<int>(from.size() - tail), QTextCursor::KeepAnchor);
  cursor.beginEditBlock();
  cursor.insertText(to.mid(same, to.size() - same - tail));
  cursor.endEditBlock();
}

void Workspace::parse() {
  parsed_text_ = text();
  planning_ = true;
  Q_EMIT progressed();
  const auto work = [this, text = parsed_text_, source = Source{"job", folder()}](CancelToken cancel,
                                                                                  const Background::Post& post) {
    api::Draft draft;
    try {
      draft = api::read_draft(text, source);
    } catch (const SyntaxError& error) {
      throw FieldError(source.name, error.line, "", error.cause);
    }
    post([this, draft] { take_draft(draft); });
    post([this, analysis = std::make_shared<const Analysis>(draft.job, cancel)] { take_analysis(analysis); });
  };
  background_.start_posting(work, [this](const Failure& failure) { fail(failure); });
}

void Workspace::take_draft(api::Draft draft) {
  // The form stays as it is while a kind is being typed.
  if (draft.kind == nullptr && draft_.kind != nullptr) {
    draft_.job = std::move(draft.job);
  } else {
    draft_ = std::move(draft);
  }
  Q_EMIT parsed();
}

void Workspace::take_analysis(SharedAnalysis analysis) {
  analysis_ = std::move(analysis);
  failure_.reset();
  planning_ = false;
  const Rank kept = analysis_->traced.has(selection_.rank) ? selection_.rank : kNone;
  selection_ = {.rank = kept, .window = TimeWindow(analysis_->time_s())};
  Q_EMIT analysed();
  Q_EMIT progressed();
  Q_EMIT selected();
}

void Workspace::fail(Failure failure) {
  failure_ = std::move(failure);
  planning_ = false;
  Q_EMIT progressed();
}

void Workspace::select(Rank rank, OpIndex op) {
  selection_.rank = rank;
  selection_.op = op;
  Q_EMIT selected();
}

void Workspace::light(std::vector<Rank> ranks) {
  if (ranks == selection_.lit) return;
  selection_.lit = std::move(ranks);
  Q_EMIT selected();
}

void Workspace::show_time(const TimeWindow& window) {
  selection_.window = window;
  Q_EMIT selected();
}

void Workspace::use_database(const std::string& path) {
  database_ = fs::absolute(path);
  Q_EMIT runs_changed(0);
}

}  // namespace meshwright::gui
