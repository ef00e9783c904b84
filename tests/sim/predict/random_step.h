#pragma once

#include "model/job/job.h"
#include "sim/kinds/train.h"
#include "sim/predict/planning.h"
#include "sim/predict/prediction.h"
#include "tests/model/training/random_job.h"

namespace meshwright::testing {

inline Value changed(Value job, const std::vector<std::string>& changes) {
  apply_overrides(job, changes);
  return job;
}

/// A few layers of a real model, in a layout that works.
inline Value random_step(Random& random) {
  const bool experts = random.chance(0.4);
  const int dp = 2 << random.between(0, 2), tp = 1 << random.between(0, 2), pp = 1 << random.between(0, 2);
  const auto pick = [&](std::initializer_list<const char*> words) { return random.pick(std::vector(words)); };
  const char* model = experts ? pick({"mixtral-8x7b", "qwen3-30b-a3b"}) : pick({"llama-3-8b", "qwen3-32b"});
  const char* cluster = pick({"dgx-a100", "dgx-h100", "gb200-nvl72"});
  const char* framework = pick({"megatron-core", "fsdp", "nanotron"});
  const char* schedule = pp > 1 ? pick({"1f1b", "interleaved", "zb-v"}) : "1f1b";
  const char* recompute = pick({"none", "selective", "full"});
  const int seq = 1024 << random.between(0, 2), zero = random.between(0, 3);
  return yaml(fmt::format(
      "{{model: {{preset: {}, num_hidden_layers: 8}}, cluster: {}, framework: {}, batch: {{global: {}, seq: {}}}, "
      "parallel: {{dp: {}, tp: {}, pp: {}, ep: {}, zero: {}, sequence_parallel: {}}}, pipeline: {{schedule: {}}}, "
      "recompute: {}}}",
      model, cluster, framework, 2 * dp * pp, seq, dp, tp, pp, experts ? dp : 1, zero, tp > 1, schedule, recompute));
}

struct Answer {
  double time_s;
  TrainingPrediction figures;
};

inline Answer answer_for(const Value& job) {
  const Planned planned = plan_on_cluster(job);
  const Prediction prediction = predict(planned.plan, planned.cluster);
  return {prediction.simulation.time_s, prediction.figures.get<TrainingPrediction>()};
}

}  // namespace meshwright::testing
