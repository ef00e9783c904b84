#pragma once

#include "api/job.h"
#include "api/storage.h"
#include "exec/runtime/session.h"

/// What every request that runs plans on real ranks shares.
namespace meshwright::api {

inline constexpr double kMostSteps = 1'000'000;

/// How to get real ranks, and for how many steps.
struct Execution {
  /// auto, cuda, cpu, or a plug-in's name.
  std::optional<std::string> backend;
  std::optional<std::int64_t> iters;
  /// In seconds: all ranks end if one is silent, or none gets further, for this long.
  std::optional<double> timeout;
  /// Under a launcher, where ranks find rank 0; else $MESHWRIGHT_MEET, else as the launcher says.
  std::optional<std::string> meet;
  /// Start ranks on this machine even under a launcher.
  bool no_launcher = false;

  static void fields(auto& self, auto&& f) {
    f("backend", self.backend);
    f("iters", self.iters, Within{1, kMostSteps});
    f("timeout", self.timeout, Within{0.1, 1e6, true});
    f("meet", self.meet);
    f("no_launcher", self.no_launcher);
  }
};

/// Call it before reading anything: under a launcher it returns on rank 0 alone, and throws RankServed on the others.
/// The request's name and its `words` tell this job's ranks from another's.
Session open_session(const Execution& execution, const std::string& request, const std::vector<std::string>& words,
                     const Context& context);

/// `compute` is real or timed; by default timed only for a kind of job that has no arithmetic. `job` must outlive the
/// options.
RunOptions run_options(const PlannedJob& job, const Execution& execution, const std::optional<std::string>& compute,
                       bool check = false);
/// The same for callers that only want a time: by default the kernels are timed wherever there are no real ones.
RunOptions timing_options(const PlannedJob& job, const Execution& execution,
                          const std::optional<std::string>& compute = {});

/// A kernel's calls and time in a step, on the rank that spends longest in it.
struct KernelTime {
  std::string name;
  std::int64_t calls = 0;
  double time_s = 0;
  double predicted_time_s = 0;

  static void fields(auto& self, auto&& f) {
    f("name", self.name);
    f("calls", self.calls);
    f("time_s", self.time_s);
    f("predicted_time_s", self.predicted_time_s);
  }
};

/// What is stored as a real run's summary. Sizes are the most on any rank.
struct RunFigures {
  double time_s = 0;  // of the median step
  std::string backend;
  std::optional<std::string> check;  // passed or failed
  std::int64_t recv_bytes = 0;
  std::int64_t allocated_bytes = 0;
  std::int64_t planned_bytes = 0;
  std::int64_t allocated_host_bytes = 0;
  std::vector<double> step_times_s;
  std::string backend_reason;
  bool shared_devices = false;
  /// For a plan with kernels: real or timed.
  std::optional<std::string> compute;
  std::vector<KernelTime> kernels;
  /// See RowLoad.
  std::vector<double> expert_tokens;
  std::optional<double> imbalance;
  std::optional<std::int64_t> routed_bytes;
  /// A record of the job's kind, such as TrainingMeasurement.
  AnyRecord own;
  std::string check_detail;

  static void fields(auto& self, auto&& f) {
    f("time_s", self.time_s);
    f("backend", self.backend);
    f("check", self.check, kOrNull);
    f("recv_bytes", self.recv_bytes);
    f("allocated_bytes", self.allocated_bytes);
    f("planned_bytes", self.planned_bytes);
    f("allocated_host_bytes", self.allocated_host_bytes);
    f("step_times_s", self.step_times_s);
    f("backend_reason", self.backend_reason, kIfAny);
    f("shared_devices", self.shared_devices, kIfAny);
    f("compute", self.compute);
    f("kernels", self.kernels, kIfAny);
    f("expert_tokens", self.expert_tokens, kIfAny);
    f("imbalance", self.imbalance);
    f("routed_bytes", self.routed_bytes);
    f("", self.own);
    f("check_detail", self.check_detail, kIfAny);
  }
};

struct Measured {
  Prediction prediction;
  Measurement measurement;
  RunFigures figures;
  /// Of the real run. Its id is 0 if it was not stored.
  RunRecord record;
};

/// Predicts the plan, runs it, checks it if asked, and stores both runs, linked. A run that fails is stored with its
/// cause before the RunError goes on; one that fails its check is returned, with RunRecord::failure.
Measured measure(Session& session, const PlannedJob& job, RunOptions options, const Storage& storage,
                 const Context& context);

}  // namespace meshwright::api
