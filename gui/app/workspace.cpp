#include "gui/app/workspace.h"

#include <QPlainTextDocumentLayout>
#include <QTextCursor>
#include <algorithm>
#include <filesystem>

#include "gui/app/strings.h"
#include "gui/models/step_lanes.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "model/base/text.h"
#include "model/job/job.h"
#include "sim/kinds/kinds.h"
#include "sim/store/store.h"

namespace meshwright::gui {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSourceName = "job";

/// A syntax error has its line only in its text, as "job:3: ...".
Failure located(Failure failure) {
  const std::vector<std::string_view> parts = split(failure.cause, ':');
  if (parts.size() < 3 || parts[0] != kSourceName || !parse_integer(parts[1])) return failure;
  const std::string_view rest = std::string_view(failure.cause).substr(kSourceName.size() + parts[1].size() + 2);
  return {std::string(trim(rest)), "", static_cast<int>(*parse_integer(parts[1]))};
}

}  // namespace

Workspace::Workspace() : database_(Store::default_path()) {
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
  kind_.clear();
  job_ = {};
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
  trace_reader_.start([paths](CancelToken cancel) { return std::make_shared<const OpenTrace>(paths, cancel); },
                      [this](std::shared_ptr<const OpenTrace> trace) {
                        trace_ = std::move(trace);
                        Q_EMIT trace_changed();
                      },
                      [this](const Failure& failure) {
                        trace_failure_ = failure;
                        Q_EMIT trace_changed();
                      });
}

void Workspace::save(const std::string& path) {
  const bool moves = fs::path(path).parent_path() != folder();
  // Relative paths would point elsewhere from another folder. The parsed job is good only while it is current.
  if (moves && !failure_ && !planning_ && !(with_absolute_paths(job_) == job_))
    replace_text(to_yaml(with_absolute_paths(job_)));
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
  const Source source{std::string(kSourceName), folder()};
  background_.start([text = parsed_text_, source](CancelToken) { return parse_document(text, source); },
                    [this](Value job) {
                      job_ = std::move(job);
                      analyse();
                    },
                    [this](const Failure& failure) { fail(located(failure)); });
}

void Workspace::analyse() {
  try {
    kind_ = job_kind(Field(job_)).name;
  } catch (const InputError&) {
    // Planning reports it. The form stays as it is while a kind is being typed.
  }
  background_.start([job = job_](CancelToken cancel) { return std::make_shared<const Analysis>(job, cancel); },
                    [this](SharedAnalysis analysis) {
                      analysis_ = std::move(analysis);
                      failure_.reset();
                      planning_ = false;
                      const Rank kept = analysis_->traced.has(selection_.rank) ? selection_.rank : kNone;
                      selection_ = {.rank = kept, .window = TimeWindow(analysis_->time_s())};
                      Q_EMIT analysed();
                      Q_EMIT progressed();
                      Q_EMIT selected();
                    },
                    [this](const Failure& failure) { fail(failure); });
  Q_EMIT parsed();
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
