#pragma once

#include "model/cluster/cluster.h"
#include "model/plan/plan.h"
#include "model/training/description.h"
#include "model/training/footprint.h"

namespace meshwright {

/// Changes that make a training job fit.
struct Remedy {
  /// As on the command line: parallel.zero=1.
  std::vector<std::string> changes;
  double time_s = 0;
  std::int64_t peak_bytes = 0;
  std::int64_t ranks = 0;

  static void fields(auto& self, auto&& f) {
    f("changes", self.changes);
    f("time_s", self.time_s);
    f("peak_bytes", self.peak_bytes);
    f("ranks", self.ranks);
  }
};

/// At the best interval between checkpoints.
struct Goodput {
  FailureCosts costs;
  std::int64_t interval_steps = 0;
  double goodput = 0;

  static void fields(auto& self, auto&& f) {
    f("", self.costs);
    f("interval_steps", self.interval_steps);
    f("goodput", self.goodput);
  }
};

/// What the job's budget of tokens takes.
struct BudgetCost {
  double days = 0;
  double gpu_hours = 0;
  std::optional<double> cost;
  /// The three above include them.
  std::optional<Goodput> failures;

  static void fields(auto& self, auto&& f) {
    f("days", self.days);
    f("gpu_hours", self.gpu_hours);
    f("cost", self.cost);
    f("failures", self.failures);
  }
};

/// A pipeline rank's device at its peak, in bytes.
struct StageMemory {
  std::int64_t parameters = 0, gradients = 0, optimizer = 0, activations = 0;
  std::int64_t allocator = 0;  // reserved and not live
  std::int64_t overhead = 0;   // outside the allocator

  static void fields(auto& self, auto&& f) {
    f("parameters", self.parameters);
    f("gradients", self.gradients);
    f("optimizer", self.optimizer);
    f("activations", self.activations);
    f("allocator", self.allocator);
    f("overhead", self.overhead);
  }
};

/// The job's `measured` key. An error is the prediction over the measurement, less one.
struct BesideMeasured {
  std::optional<double> time_s, time_error, mfu;
  std::optional<std::int64_t> peak_bytes;
  std::optional<double> peak_error;

  static void fields(auto& self, auto&& f) {
    f("time_s", self.time_s);
    f("time_error", self.time_error);
    f("mfu", self.mfu);
    f("peak_bytes", self.peak_bytes);
    f("peak_error", self.peak_error);
  }
};

struct TrainingPrediction {
  /// Low and high: about nine real runs in ten lie between them. `range_basis` says where that comes from.
  std::vector<double> time_range_s;
  std::vector<std::int64_t> peak_range_bytes;
  std::string range_basis;
  double tokens_per_s = 0;
  /// Both count the model's operations as the PaLM paper does, and MFU holds them against the 16-bit peak.
  double tflops_per_gpu = 0;
  double mfu = 0;
  double bubble = 0;
  /// A rank's step in seconds, as the mean over ranks: compute, bubble, optimizer, and each group's exposed traffic.
  Named<double> breakdown;
  bool fits = false;
  std::int64_t peak_bytes = 0;
  std::vector<std::int64_t> stage_peak_bytes;
  std::int32_t fullest_stage = 0;
  std::int64_t spare_bytes = 0;
  /// These two only for a job that offloads.
  std::optional<std::int64_t> host_bytes, spare_host_bytes;
  std::vector<StageMemory> stage_memory;
  std::optional<BudgetCost> budget;
  std::optional<BesideMeasured> measured;
  std::vector<std::string> notes;
  /// What the figures of memory come from. It is not written.
  TrainingFootprint footprint;
  /// Only add_remedy looks for one.
  std::optional<Remedy> remedy;

  static void fields(auto& self, auto&& f) {
    f("time_range_s", self.time_range_s, kIfAny);
    f("peak_range_bytes", self.peak_range_bytes, kIfAny);
    f("range_basis", self.range_basis, kIfAny);
    f("tokens_per_s", self.tokens_per_s);
    f("tflops_per_gpu", self.tflops_per_gpu);
    f("mfu", self.mfu);
    f("bubble", self.bubble);
    f("breakdown", self.breakdown);
    f("fits", self.fits);
    f("peak_bytes", self.peak_bytes);
    f("stage_peak_bytes", self.stage_peak_bytes);
    f("fullest_stage", self.fullest_stage);
    f("spare_bytes", self.spare_bytes);
    f("host_bytes", self.host_bytes);
    f("spare_host_bytes", self.spare_host_bytes);
    f("stage_memory", self.stage_memory);
    f("", self.budget);
    f("measured", self.measured);
    f("notes", self.notes);
    f("remedy", self.remedy);
  }
};

struct TrainingMeasurement {
  std::optional<std::vector<double>> losses;  // none if the kernels were only timed
  double tokens_per_s = 0;

  static void fields(auto& self, auto&& f) {
    f("losses", self.losses, kOrNull);
    f("tokens_per_s", self.tokens_per_s);
  }
};

double tokens_per_second(const Plan& plan, double step_s);
double model_flops_utilization(const Plan& plan, const Cluster& cluster, double step_s);
/// Nothing if the job has no budget.
std::optional<BudgetCost> budget_cost(const Plan& plan, double step_s);

}  // namespace meshwright
