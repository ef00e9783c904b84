#pragma once

#include "api/job.h"
#include "api/storage.h"

namespace meshwright::api {

inline constexpr std::int64_t kMostSweepPoints = 1'000'000;

struct SweepRequest {
  JobSource job;
  /// Dotted keys, and the values that each takes. Every combination is simulated; the last key varies fastest.
  Named<std::vector<Value>> grid;
  std::optional<int> threads;
  std::optional<std::string> output;  // a CSV file
  Storage storage;

  static void fields(auto& self, auto&& f) {
    f("job", self.job);
    f("grid", self.grid);
    f("threads", self.threads, Within{1, 1024});
    f("output", self.output);
    f("", self.storage);
  }
};

struct SweepResult {
  /// The keys of the grid; valid, reason, ranks and time_s; then each number and flag of the kind's prediction; and
  /// its notes, one to a line.
  std::vector<std::string> columns;
  /// A map for each combination. One that cannot be planned has `valid` off and its `reason`.
  std::vector<Value> rows;
  std::int64_t varied = 0;  // how many of the columns are the grid's
  double wall_s = 0;

  static void fields(auto& self, auto&& f) {
    f("columns", self.columns);
    f("rows", self.rows);
    f("wall_s", self.wall_s);
  }
};

/// Predicts a job at every point of a grid, on all cores. It stores nothing.
SweepResult sweep(const SweepRequest& request, const Context& context = {});

}  // namespace meshwright::api
