#pragma once

#include "model/base/record.h"
#include "model/training/failures.h"
#include "model/training/uncertainty.h"

namespace meshwright {

/// A layer's output that several stages read.
struct GlobalOutput {
  std::string name;
  std::vector<std::int32_t> stages;
  std::int64_t bytes = 0;
  bool gradient = false;  // it comes back

  static void fields(auto& self, auto&& f) {
    f("name", self.name);
    f("stages", self.stages);
    f("bytes", self.bytes);
    f("gradient", self.gradient);
  }
};

struct TokenBudget {
  double tokens = 0;
  double gpu_hour_price = 0;
  std::optional<FailureCosts> failures;

  static void fields(auto& self, auto&& f) {
    f("tokens", self.tokens);
    f("gpu_hour_price", self.gpu_hour_price);
    f("failures", self.failures);
  }
};

struct TrainingDescription {
  std::string model;
  std::int64_t parameters = 0;
  std::int64_t trained_parameters = 0;
  std::string framework;
  std::string precision;
  /// The job's batch, parallel, pipeline and recompute keys, as a user would write them.
  Value layout;
  std::string schedule;
  std::int64_t microbatches = 0;
  /// The names of each stage's layers.
  std::vector<std::vector<std::string>> stages;
  std::vector<std::int32_t> rank_of_stage;
  std::vector<GlobalOutput> globals;
  /// These two are of one step.
  std::int64_t tokens = 0;
  double model_flops = 0;
  std::vector<std::string> notes;
  std::optional<TokenBudget> budget;
  /// None in a plan of format 1.
  std::optional<Uncertainty> uncertainty;

  static void fields(auto& self, auto&& f) {
    f("model", self.model);
    f("parameters", self.parameters);
    f("trained_parameters", self.trained_parameters);
    f("framework", self.framework);
    f("precision", self.precision);
    f("layout", self.layout);
    f("schedule", self.schedule);
    f("microbatches", self.microbatches);
    f("stages", self.stages);
    f("rank_of_stage", self.rank_of_stage);
    f("globals", self.globals);
    f("tokens", self.tokens);
    f("model_flops", self.model_flops);
    f("notes", self.notes);
    f("budget", self.budget);
    f("uncertainty", self.uncertainty);
  }
};

}  // namespace meshwright
