#pragma once

#include "api/job.h"
#include "api/storage.h"
#include "sim/kinds/train.h"

namespace meshwright::api {

struct SimRequest {
  JobSource job;
  /// Changes, each key=value, to simulate the job with as well.
  std::vector<std::string> vs;
  std::optional<std::string> trace;  // a file for ui.perfetto.dev
  Storage storage;
  /// For a front that shows the prediction first, and then calls find_remedy.
  bool defers_remedy = false;

  static void fields(auto& self, auto&& f) {
    f("job", self.job);
    f("vs", self.vs);
    f("trace", self.trace);
    f("", self.storage);
  }
};

struct Simulated {
  PlannedJob job;
  Prediction prediction;
  std::int64_t recv_bytes = 0;  // on the rank that receives most
  std::optional<RunId> run_id;
  /// What was changed, if this is SimResult::vs.
  std::vector<std::string> changes;

  static void fields(auto& self, auto&& f) {
    f("", self.job);
    f("plan_s", self.job.plan_s);
    f("run_id", self.run_id, kOrNull);
    f("", self.prediction);
    f("recv_bytes", self.recv_bytes);
    f("changes", self.changes, kIfAny);
  }
};

struct SimResult : Simulated {
  std::optional<Simulated> vs;

  static void fields(auto& self, auto&& f) {
    Simulated::fields(self, f);
    f("vs", self.vs);
  }
};

/// Predicts what a job costs, and why. For a training job that does not fit, it looks for a remedy.
SimResult simulate(const SimRequest& request, const Context& context = {});

/// The cheapest changes with which a training job fits; nothing if no simple ones do.
std::optional<Remedy> find_remedy(const Simulated& simulated, const Context& context = {});

}  // namespace meshwright::api
