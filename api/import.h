#pragma once

#include "api/job.h"
#include "api/storage.h"
#include "model/collective/measured.h"

namespace meshwright::api {

struct ImportRequest {
  /// Of nccl-tests output; "-" is standard input.
  std::vector<std::string> files;
  /// What the files do not say.
  Changes changes;
  Storage storage;

  static void fields(auto& self, auto&& f) {
    f("files", self.files);
    f("", self.changes);
    f("", self.storage);
  }
};

struct ImportResult {
  struct Run {
    MeasuredSweep sweep;
    RunRecord record;  // its id is 0 if it was not stored
  };

  std::vector<Run> runs;
  std::optional<std::int64_t> ranks;  // that the first file lists
  Value results = Value::list();      // the rows of all the sweeps
  std::vector<RunId> run_ids;
  std::vector<std::string> notes;

  static void fields(auto& self, auto&& f) {
    f("ranks", self.ranks, kOrNull);
    f("results", self.results);
    f("run_ids", self.run_ids);
    f("notes", self.notes);
  }
};

/// Stores measurements from elsewhere as runs. A bad file leaves the store as it was.
ImportResult import_runs(const ImportRequest& request, const Context& context = {});

}  // namespace meshwright::api
