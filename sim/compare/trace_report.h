#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/compare/bandwidths.h"
#include "sim/profiler/traces.h"

/// What a profiler trace says with no job to hold it against.
namespace meshwright {

struct TracedRankTimes {
  Rank rank = 0;
  std::string host;
  /// These five cover the whole file, from its first kernel to its last. Communication is the union of NCCL's kernels,
  /// and compute that of all others. On a CPU, Gloo's ops and aten's operators stand for them.
  double span_s = 0, compute_s = 0, communication_s = 0, exposed_communication_s = 0, idle_s = 0;
  /// Its mean step, and the parts that sum to it.
  double step_s = 0;
  Named<double> breakdown;
  double clock_offset_s = 0;

  static void fields(auto& self, auto&& f) {
    f("rank", self.rank);
    f("host", self.host, kIfAny);
    f("span_s", self.span_s);
    f("compute_s", self.compute_s);
    f("communication_s", self.communication_s);
    f("exposed_communication_s", self.exposed_communication_s);
    f("idle_s", self.idle_s);
    f("step_s", self.step_s);
    f("breakdown", self.breakdown);
    f("clock_offset_s", self.clock_offset_s);
  }
};

struct TraceReport {
  std::string device;
  double time_s = 0;  // the mean step
  std::vector<double> step_times_s;
  Named<double> breakdown;  // the mean over the traced ranks
  std::vector<TracedRankTimes> by_rank;
  std::vector<CollectiveSpeed> collectives;
  std::optional<Rank> slow_rank;
  /// The device waits for the host or its data loader for a tenth of the step or more.
  bool host_bound = false;
  /// Sentences, the one with most time at stake first.
  std::vector<std::string> findings;

  static void fields(auto& self, auto&& f) {
    f("device", self.device);
    f("time_s", self.time_s);
    f("step_times_s", self.step_times_s);
    f("breakdown", self.breakdown);
    f("by_rank", self.by_rank);
    f("collectives", self.collectives);
    f("slow_rank", self.slow_rank, kOrNull);
    f("host_bound", self.host_bound);
    f("findings", self.findings);
  }
};

/// The cluster may be null. It says what bandwidth to expect.
TraceReport report_on(const ProfilerTraces& traces, const Cluster* cluster);

/// What the host is doing while the device waits for it: "Python (61%), aten::item (20%)".
std::string host_culprits(const Timeline& timeline);
/// A clause as a sentence.
std::string as_sentence(std::string clause);

}  // namespace meshwright
