#pragma once

#include "api/import/training_runs.h"
#include "model/collective/measured.h"

namespace meshwright::api {

struct ImportRequest {
  /// The profiler traces of one run, or folders of them; the logs of one Megatron or torchtitan job; or nccl-tests
  /// output. "-" is standard input.
  std::vector<std::string> files;
  /// What the files do not say.
  Changes changes;
  /// The job that the traces are of, which is stored with them.
  std::optional<std::string> job;
  /// Where to write the job of a training log.
  std::optional<std::string> output;
  Storage storage;

  static void fields(auto& self, auto&& f) {
    f("files", self.files);
    f("", self.changes);
    f("job", self.job);
    f("output", self.output);
    f("", self.storage);
  }
};

struct ImportResult {
  struct Run {
    MeasuredSweep sweep;
    RunRecord record;  // its id is 0 if it was not stored
  };

  /// One of these three.
  std::vector<Run> runs;
  std::optional<ImportedTrace> trace;
  std::optional<ImportedLog> log;

  std::optional<std::int64_t> ranks;  // that the first file lists
  /// The rows of all the sweeps.
  std::optional<std::vector<CollectiveResult>> results;
  std::vector<RunId> run_ids;
  std::vector<std::string> notes;

  static void fields(auto& self, auto&& f) {
    f("ranks", self.ranks, kOrNull);
    f("results", self.results);
    f("", self.trace);
    f("", self.log);
    f("run_ids", self.run_ids);
    f("notes", self.notes);
  }
};

/// Stores measurements from elsewhere as runs. A bad file leaves the store as it was.
ImportResult import_runs(const ImportRequest& request, const Context& context = {});

}  // namespace meshwright::api
