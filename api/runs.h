#pragma once

#include "api/storage.h"

namespace meshwright::api {

/// Selects stored runs, by Storage::label too.
struct RunsRequest {
  std::string name;
  std::string kind;
  /// simulated, executed, imported or suite.
  std::optional<std::string> mode;
  std::int64_t limit = 0;  // the newest so many; 0 for all
  Storage storage;

  static void fields(auto& self, auto&& f) {
    f("name", self.name);
    f("kind", self.kind);
    f("mode", self.mode);
    f("limit", self.limit, Within{0});
    f("", self.storage);
  }
};

struct RunList {
  std::vector<RunRecord> runs;  // newest first, without their job, cluster and summary

  static void fields(auto& self, auto&& f) {
    std::vector<Value> rows;
    for (const RunRecord& run : self.runs) rows.push_back(to_value(run));
    f("runs", rows);
  }
};

RunList list_runs(const RunsRequest& request, const Context& context = {});

struct StoredRunRequest {
  std::string run;  // an id, a label, or "last"
  Storage storage;

  static void fields(auto& self, auto&& f) {
    f("run", self.run);
    f("", self.storage);
  }
};

struct StoredRun {
  RunRecord record;

  static void fields(auto& self, auto&& f) { f("", to_value(self.record)); }
};

StoredRun show_run(const StoredRunRequest& request, const Context& context = {});

struct DeleteRunsRequest {
  std::vector<RunId> ids;
  Storage storage;

  static void fields(auto& self, auto&& f) {
    f("ids", self.ids);
    f("", self.storage);
  }
};

struct DeletedRuns {
  std::vector<RunId> deleted;

  static void fields(auto& self, auto&& f) { f("deleted", self.deleted); }
};

/// Deletes all of them, or none if one is missing.
DeletedRuns delete_runs(const DeleteRunsRequest& request, const Context& context = {});

struct ExportRunsRequest {
  std::string output;  // a .csv or .json file
  RunsRequest runs;

  static void fields(auto& self, auto&& f) {
    f("output", self.output);
    f("", self.runs);
  }
};

struct ExportedRuns {
  std::int64_t exported = 0;
  std::string file;

  static void fields(auto& self, auto&& f) {
    f("exported", self.exported);
    f("file", self.file);
  }
};

ExportedRuns export_runs(const ExportRunsRequest& request, const Context& context = {});

struct MergeRunsRequest {
  std::vector<std::string> files;
  Storage storage;

  static void fields(auto& self, auto&& f) {
    f("files", self.files);
    f("", self.storage);
  }
};

struct MergedRuns {
  std::int64_t added = 0;

  static void fields(auto& self, auto&& f) { f("added", self.added); }
};

/// Copies in the runs of other databases that this one lacks.
MergedRuns merge_runs(const MergeRunsRequest& request, const Context& context = {});

}  // namespace meshwright::api
