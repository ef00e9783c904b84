#pragma once

#include "api/context.h"
#include "model/plan/verify.h"
#include "sim/predict/job_source.h"
#include "sim/predict/prediction.h"
#include "sim/store/run_record.h"

namespace meshwright::api {

/// Keys to lay over a document, or that are the whole of it.
struct Changes {
  /// A map, whose own keys may be dotted. Maps merge key by key, and a key under a preset's name keeps the preset.
  Value keys;
  /// Then each key=value, as on the command line.
  std::vector<std::string> overrides;

  static void fields(auto& self, auto&& f) {
    f("keys", self.keys);
    f("overrides", self.overrides);
  }

  void apply_to(Value& document) const;
  /// Applied to nothing.
  Value alone() const;
};

/// Where a job comes from. It is read only once it is known that this process is to read it.
struct JobSource {
  /// A job's or a saved plan's file, an example's name, or "-" for standard input.
  std::optional<std::string> path;
  Changes changes;
  /// The job itself, in place of a path.
  Value document;

  static void fields(auto& self, auto&& f) {
    f("path", self.path);
    f("document", self.document);
    f("", self.changes);
  }

  /// It warns of keys that are unlikely to mean what they say.
  JobInput read(const Context& context) const;
  /// The path and the overrides.
  std::vector<std::string> words() const;
};

/// Its keys start the results of plan, simulate and run.
struct PlannedJob : Planned {
  std::string name;
  std::string hash;

  static void fields(auto& self, auto&& f) {
    f("kind", self.plan.kind);
    f("plan_hash", self.hash);
    f("ranks", self.plan.ranks());
  }
};

/// Plans the job, or verifies the saved plan. A plan for execution is always verified.
PlannedJob plan_input(JobInput input, bool for_execution, CancelToken cancel);
PlannedJob named(Planned planned, std::string name);
/// Throws RunError if the verifier rejects a planner's plan.
Verdict require_sound(const Plan& plan, CancelToken cancel);

/// A record of a run of this plan, lacking only its mode and results.
RunRecord record_of(const PlannedJob& job);
RunRecord simulated_record(const PlannedJob& job, const Prediction& prediction);

}  // namespace meshwright::api
