#pragma once

#include "api/context.h"
#include "sim/store/store.h"

namespace meshwright::api {

/// Where a request finds runs, and whether it keeps its own.
struct Storage {
  /// By default $MESHWRIGHT_DB, else runs.db in the user's data folder.
  std::optional<std::string> db;
  bool no_store = false;
  std::optional<std::string> label;

  static void fields(auto& self, auto&& f) {
    f("db", self.db);
    f("no_store", self.no_store);
    f("label", self.label);
  }

  std::string path() const { return db ? *db : Store::default_path(); }
  Store read() const { return {path(), Store::Access::kRead}; }
  Store write() const { return {path(), Store::Access::kWrite}; }
  /// Fails before long work if its result could not be stored.
  void require_writable() const;
  /// Gives the run the label, and stores it. Nothing under `no_store`.
  std::optional<RunId> add(RunRecord record, const Plan* plan = nullptr, const Trace* trace = nullptr,
                           const Timeline* imported = nullptr) const;
};

/// As Store::find, with a warning if the word is also another run's label.
RunRecord find_run(const Store& store, const std::string& word, const Context& context);

}  // namespace meshwright::api
