#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/base/error.h"
#include "model/plan/plan.h"
#include "model/plan/trace.h"

namespace meshwright {

struct SessionOptions {
  std::string backend = "auto";
  /// How long a rank may go unheard, and all ranks without getting any further.
  double timeout_s = 60;
  /// For launchers: HOST:PORT or a shared folder, if their variables do not say.
  std::string meet;
  /// For launchers: anything that is equal on all ranks of this job, and on no other's.
  std::string job;
  /// Off, the session starts its own ranks even under a launcher.
  bool use_launcher = true;
  CancelToken cancel;
};

/// Host work for every rank; exec/runtime/rank/services.h has the names.
struct ServiceRequest {
  std::string service;
  Value request;
};

struct StepResult {
  std::int64_t index = 0;
  double seconds = 0;  // on the slowest rank
  /// The step outputs by name, whole and row-major.
  std::map<std::string, std::vector<double>> outputs;
};

struct RunOptions {
  std::int64_t steps = 5;
  /// Untimed steps before those. A plan whose state changes from step to step wants none.
  std::int64_t warm_ups = 1;
  bool check = false;
  ServiceRequest checker = {"check"};
  std::string input_folder;
  std::string dump_folder;
  /// Given, kernels wait out this time and compute nothing, and no tensor is read or given back.
  std::function<double(const Kernel&, Space)> kernel_seconds;
  /// Between filling the inputs and set-up, and after the finish.
  std::vector<ServiceRequest> before;
  std::vector<ServiceRequest> after;
  /// An exception from `on_step` ends the run.
  std::function<void(const StepResult&)> on_step;
  std::function<void(const std::string&)> progress;
};

struct CheckResult {
  std::int64_t elements = 0;
  std::int64_t wrong = 0;
  std::string first_wrong;
};

/// The rows of the kernels whose sizes were known only at run time: for experts, tokens times their choices.
struct RowLoad {
  /// For each rank, the mean over those kernels.
  std::vector<double> rows;
  /// The fullest rank's rows over the mean, kernel by kernel.
  double imbalance = 1;
  /// The most that a rank received in all-to-alls of run-time size, which Measurement::received_bytes leaves out.
  std::int64_t routed_bytes = 0;
};

struct Measurement {
  std::string backend;
  /// Why `auto` chose it.
  std::string backend_reason;
  /// Some ranks take turns on one device, or did in an earlier run of the session, so the times mean nothing.
  bool shared_devices = false;
  std::vector<StepResult> steps;
  /// The median step.
  double time_s = 0;
  /// These have one entry a rank. The first is counted in the back end, over one step.
  std::vector<std::int64_t> received_bytes;
  std::vector<std::int64_t> device_bytes;
  std::vector<std::int64_t> host_bytes;
  /// Of a step that took the median time, with the ranks' clocks aligned.
  Trace trace;
  std::optional<RowLoad> load;  // in that step
  std::optional<CheckResult> check;
  /// For each of RunOptions::after, each rank's answer.
  std::vector<std::vector<Value>> answers;
};

/// No error: this process was one of a launcher's other ranks, and has served rank 0, which has the result.
struct RankServed : std::exception {
  explicit RankServed(int exit_status) : status(exit_status) {}

  /// If it is not 0, the process should end with it, without running destructors.
  int status;
};

/// Real ranks, one process each, that run one plan after another.
///
/// On its own it starts ranks on this machine as plans need them, and ends them with itself. Under a launcher every
/// process makes a Session first of all. Only rank 0 returns from the constructor, to plan, run and store; the others
/// serve it from inside the constructor, and throw RankServed when it has finished.
class Session {
 public:
  explicit Session(SessionOptions options);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  /// The launcher's name, or empty.
  const std::string& launcher() const;
  /// Under a launcher, the host of each of its ranks; else empty. A plan may leave the last ranks idle.
  std::vector<std::string> hosts() const;

  /// Runs a verified plan. Throws InputError or RunError. If a rank fails, all end: the next run starts new ones, or
  /// under a launcher fails too. A plan that is refused for its size ends none. Once a signal has interrupted a run,
  /// later ones throw Cancelled.
  Measurement run(const Plan& plan, const RunOptions& options);
  /// Each answer of ranks 0 to `ranks` - 1, outside any run.
  std::vector<Value> ask(Rank ranks, const ServiceRequest& request);

 private:
  class Ranks;
  std::unique_ptr<Ranks> ranks_;
};

}  // namespace meshwright
