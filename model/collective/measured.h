#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/base/value.h"
#include "model/collective/results.h"

namespace meshwright {

/// A sweep that was timed on real devices.
struct MeasuredSweep {
  std::string origin;  // file:line
  /// A `kind: collective` job. It lacks `op` or `ranks` where the log does not tell them.
  Value job;
  std::vector<CollectiveResult> results;  // in the log's order
  std::optional<std::int64_t> listed_ranks;
};

struct MeasuredFile {
  std::vector<MeasuredSweep> sweeps;
  /// What was left out or had to be guessed, for the user.
  std::vector<std::string> notes;
};

/// Reads nccl-tests output, or sweeps in the form of data/measurements. The keys of `given` (op, ranks,
/// ranks_per_node, cluster) take the place of what the file says.
MeasuredFile read_measured(const std::string& path, const Value& given = Value::map());
/// The same in two steps, for a file that may turn out to be another kind of log.
std::string read_log(const std::string& path);
MeasuredFile parse_measured(const std::string& text, const std::string& path, const Value& given);
/// Lays such keys over a sweep's job. Overrides of a cluster's keys keep its preset.
void apply_given(Value& job, const Value& given);

}  // namespace meshwright
