#pragma once

#include <memory>

#include "api/import_job.h"
#include "model/frameworks/log.h"
#include "sim/compare/trace_report.h"

/// Imports what a training job of the user's own left behind.
namespace meshwright::api {

struct ImportedTrace {
  /// Not yet stored. It holds the job if one was given, and else only the user's keys.
  RunRecord record;
  std::shared_ptr<const Timeline> timeline;
  TraceReport report;
  std::vector<std::string> notes;

  static void fields(auto& self, auto&& f) { f("", self.report); }
};

/// Without a job, `changes` may give a name and the cluster. With one, they change it, and the trace must be of it.
ImportedTrace import_trace(ProfilerTraces traces, const std::string& path, const std::optional<std::string>& job,
                           const Changes& changes, const Context& context);
ProfilerTraces read_traces(const std::vector<std::string>& paths, const Context& context);

struct ImportedLog {
  RunRecord record;  // not yet stored
  std::string framework;
  /// `not_modelled` holds every argument that a Megatron log prints and the job has no place for, defaults included.
  ImportedJob job;
  std::vector<double> step_times_s;

  static void fields(auto& self, auto&& f) {
    f("framework", self.framework);
    f("job", self.job.job);
    f("not_modelled", self.job.not_modelled);
    f("time_s", self.record.time_s);
    f("step_times_s", self.step_times_s);
  }
};

ImportedLog import_log(std::string_view text, const std::string& path, const Changes& changes, const Context& context);

}  // namespace meshwright::api
