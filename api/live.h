#pragma once

#include "api/job.h"
#include "api/storage.h"
#include "exec/runtime/interpreter/recording.h"

/// Plans that run on ranks and tensors that the caller already has.
namespace meshwright::api {

struct RankStepRequest {
  JobSource job;
  Rank rank = 0;

  static void fields(auto& self, auto&& f) {
    f("job", self.job);
    f("rank", self.rank, Within{0});
  }
};

struct RankStep {
  PlannedJob job;
  double predicted_time_s = 0;
  std::int64_t scratch_bytes = 0;           // on the fullest rank
  std::optional<std::int64_t> max_scratch;  // the job's
  RecordedStep step;                        // empty for a rank that the job does not have

  static void fields(auto& self, auto&& f) {
    f("", self.job);
    f("predicted_time_s", self.predicted_time_s);
    f("scratch_bytes", self.scratch_bytes);
    f("max_scratch", self.max_scratch, kOrNull);
    f("", self.step);
  }
};

/// Plans a reshard as `simulate` does, and gives one rank's calls.
RankStep rank_step(const RankStepRequest& request, const Context& context = {});

struct MeasurementRequest {
  struct RankTimes {
    std::string host;
    std::string device;
    /// Of each op of a typical step, from its start.
    std::vector<double> end_s;

    static void fields(auto& self, auto&& f) {
      f("host", self.host);
      f("device", self.device);
      f("end_s", self.end_s, Within{0, 1e9});
    }
  };

  JobSource job;
  std::string backend;
  std::vector<double> step_times_s;
  std::vector<RankTimes> ranks;
  Storage storage;

  static void fields(auto& self, auto&& f) {
    f("job", self.job);
    f("backend", self.backend);
    f("step_times_s", self.step_times_s, Within{0});
    f("ranks", self.ranks);
    f("", self.storage);
  }
};

struct StoredMeasurement {
  std::optional<RunId> run_id, prediction_id;
  double time_s = 0;
  double predicted_time_s = 0;

  static void fields(auto& self, auto&& f) {
    f("run_id", self.run_id, kOrNull);
    f("prediction_id", self.prediction_id, kOrNull);
    f("time_s", self.time_s);
    f("predicted_time_s", self.predicted_time_s);
  }
};

/// Stores what the caller timed of those calls beside their prediction, as `run` would, for `compare`.
StoredMeasurement store_measurement(const MeasurementRequest& request, const Context& context = {});

}  // namespace meshwright::api
