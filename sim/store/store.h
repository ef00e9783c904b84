#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/plan/plan.h"
#include "model/plan/trace.h"
#include "sim/store/run_record.h"

namespace SQLite {
class Database;
}

namespace meshwright {

struct Timeline;

/// Empty fields match every run.
struct RunFilter {
  std::string label;
  std::string name;
  std::string kind;
  std::string mode;
  std::int64_t limit = 0;  // the newest so many; 0 for all
  /// Off, records come without job, cluster and summary, which is much quicker.
  bool documents = false;
};

/// The run database. Any number of processes may use one file; one Store belongs to one thread. A file that cannot be
/// used throws InputError, and a write that fails throws RunError and leaves the file as it was.
class Store {
 public:
  /// kRead creates nothing: a missing file reads as empty.
  enum class Access : std::uint8_t { kRead, kWrite };

  Store(const std::string& path, Access access);
  Store(Store&&) noexcept;
  ~Store();

  /// $MESHWRIGHT_DB, else runs.db in the user's data folder.
  static std::string default_path();

  RunId add(const RunRecord& record, const Plan* plan = nullptr, const Trace* trace = nullptr,
            const Timeline* imported = nullptr);
  /// For a suite, whose row grows as its jobs finish.
  void update(RunId id, const std::string& failure, const Value& summary);
  void remove(const std::vector<RunId>& ids);
  /// Copies in the runs of another file that this one lacks, and says how many.
  std::int64_t merge(const std::string& other_path);

  /// Newest first. A run whose documents are damaged comes too, with RunRecord::damage set; `get` throws for it.
  std::vector<RunRecord> list(const RunFilter& filter = {}) const;
  RunRecord get(RunId id) const;
  /// The run that a user means by an id, by "last", or by a label: its newest run.
  RunRecord find(const std::string& word) const;
  std::optional<Plan> plan(RunId id) const;
  /// No classes if none was stored.
  Trace trace(RunId id) const;
  /// Of an imported profiler trace; no ranks for any other run.
  Timeline timeline(RunId id) const;

 private:
  std::string path_;
  std::unique_ptr<SQLite::Database> database_;
};

/// The record as `runs show --json` gives it.
Value to_value(const RunRecord& record);

}  // namespace meshwright
