#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/base/value.h"

namespace meshwright {

using RunId = std::int64_t;

/// A row of the `runs` table; docs/database.md describes the columns.
struct RunRecord {
  RunId id = 0;         // the store sets these two
  std::string created;  // UTC, ISO 8601
  std::string mode;     // simulated, executed, imported or suite
  std::string failure;  // the cause; empty for a run that succeeded
  std::string label;
  std::string name;  // of the job
  std::string kind;
  std::int64_t ranks = 0;
  std::string plan_hash;
  std::string cluster_name;
  std::string backend;
  std::string version;  // of the program; the store sets it
  std::optional<double> time_s;
  std::optional<double> predicted_time_s;
  /// For an executed run, the simulated run of the same plan.
  std::optional<RunId> prediction_id;
  Value job;
  Value cluster;
  Value summary;
  /// Why a document cannot be read, which then holds its stored text. Empty for a sound run.
  std::string damage;
};

}  // namespace meshwright
