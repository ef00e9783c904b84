#pragma once

#include "api/import_job.h"
#include "sim/kinds/kinds.h"

/// What an editor asks for before there is a plan.
namespace meshwright::api {

/// What opening a file comes to.
struct Opened {
  std::string name;
  std::string text;                 // a job
  std::string path;                 // where to save it; empty if the text was made from something else
  std::string database;             // set instead, for a run database
  std::vector<std::string> traces;  // or these, for profiler traces
  /// For a framework's settings, which import_job may need more keys to read: that file, and ImportJobRequest::from.
  std::string settings, settings_from;
};

/// Takes a job, an example's name, a saved plan, a config.json or its folder, a checkpoint, a training log, a
/// framework's settings, a profiler trace or a folder of them, or a run database.
Opened open_file(const std::string& path);

/// The job that import_job makes, with its notes as comments.
Opened open_settings(const ImportJobRequest& request, const Context& context = {});

struct Example {
  std::string name;
  const JobKind* kind = nullptr;
  std::string about;  // its opening comment
};

/// In the order of their kinds' places in a gallery.
std::vector<Example> examples();

/// A job that parses, but may not be fit to plan.
struct Draft {
  Value job;
  /// Null if the keys do not make it plain.
  const JobKind* kind = nullptr;
  Form form;
};

/// Throws SyntaxError where the line is known.
Draft read_draft(std::string_view text, const Source& source);

}  // namespace meshwright::api
