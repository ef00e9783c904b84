#pragma once

#include "api/run/measure.h"

namespace meshwright::api {

struct RunRequest {
  JobSource job;
  Execution execution;
  bool check = false;
  /// real, or timed: wait out each kernel's predicted time, and communicate for real.
  std::optional<std::string> compute;
  /// Folders of each rank's source and destination shards.
  std::optional<std::string> input, dump;
  /// A checkpoint to write, its format, and whether it may replace one.
  std::optional<std::string> save, to;
  bool overwrite = false;
  std::optional<std::string> trace;  // a file for ui.perfetto.dev
  Storage storage;

  static void fields(auto& self, auto&& f) {
    f("job", self.job);
    f("", self.execution);
    f("check", self.check);
    f("compute", self.compute);
    f("input", self.input);
    f("dump", self.dump);
    f("save", self.save);
    f("to", self.to);
    f("overwrite", self.overwrite);
    f("trace", self.trace);
    f("", self.storage);
  }
};

struct SavedCheckpoint {
  std::string path;
  std::string format;
  std::int64_t bytes = 0;
  std::int64_t ranks = 0;  // that wrote any
  /// What the format cannot hold.
  std::vector<std::string> left_out;

  static void fields(auto& self, auto&& f) {
    f("path", self.path);
    f("format", self.format);
    f("bytes", self.bytes);
    f("left_out", self.left_out);
  }
};

struct RunResult : Measured {
  PlannedJob job;
  std::optional<SavedCheckpoint> saved;
  /// The stored tensors with values beyond the range of the type that they were cast to, and how many.
  Named<std::int64_t> overflows;

  static void fields(auto& self, auto&& f) {
    f("", self.job);
    f("run_id", self.record.id != 0 ? std::optional(self.record.id) : std::nullopt, kOrNull);
    f("prediction_id", self.record.prediction_id, kOrNull);
    f("predicted_time_s", self.prediction.simulation.time_s);
    f("", self.figures);
    f("unused", self.job.plan.unused, kIfAny);
    f("saved", self.saved);
    f("overflows", self.overflows, kIfAny);
  }
};

/// Runs a job on real ranks, beside its prediction. A check that fails is a result, not an exception.
RunResult run(const RunRequest& request, const Context& context = {});

}  // namespace meshwright::api
