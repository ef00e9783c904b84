#include <algorithm>

#include "model/training/footprint.h"
#include "model/training/planner.h"
#include "model/training/uncertainty.h"
#include "sim/engine/simulate.h"
#include "sim/predict/planning.h"
#include "tests/accuracy/fit_presets.h"

namespace meshwright::fitting {
namespace {

Plan plan_of(const TrainJob& job, const Cluster& cluster) {
  return plan_training(job, {cluster, SimulatedCost(cluster)});
}

/// Once a pipeline is full, each further round of microbatches adds the same time.
double quick_seconds(TrainJob job, const Cluster& cluster) {
  const std::int64_t wanted = job.microbatches(), round = std::max(job.parallel.pp, 2);
  const auto seconds_with = [&](std::int64_t microbatches) {
    job.batch.global = microbatches * job.batch.micro * job.parallel.dp;
    return simulate_seconds(plan_of(job, cluster), cluster);
  };
  if (wanted <= 3 * round) return seconds_with(wanted);
  const double first_s = seconds_with(round), second_s = seconds_with(2 * round);
  return first_s + (second_s - first_s) * static_cast<double>(wanted - round) / static_cast<double>(round);
}

Value predict_step(const Value& document, bool timed, bool quick) {
  const Cluster cluster = cluster_of_job(document, false);
  TrainJob job = read_train_job(Field(document), false);
  job.bind_tensors = false;
  if (timed && quick) return Value::map({{"time_s", quick_seconds(job, cluster)}});
  // Memory peaks once the pipeline is full.
  if (quick && job.pipeline["schedule"].text() != "gpipe")
    job.batch.global = std::min(job.batch.global, job.batch.micro * job.parallel.dp * job.parallel.pp * 2);
  const Plan plan = plan_of(job, cluster);
  const TrainingFootprint footprint = training_footprint(plan, cluster);
  return Value::map({{"time_s", timed ? simulate_seconds(plan, cluster) : 0.0},
                     {"peak_bytes", footprint.reserved.front()},
                     {"spare_bytes", footprint.spare_bytes}});
}

}  // namespace

Value predict_steps(const Value& request) {
  Value job = request["job"];
  Value expanded = cluster_of_job(job, false).description;  // so that its presets are parsed once
  job.set("cluster", std::move(expanded));
  Value predictions = Value::list();
  for (const Value& variant : request["variants"].items()) {
    Value document = job;
    document.merge(variant);
    predictions.push(predict_step(document, request["timed"].flag(), request["quick"].flag()));
  }
  if (predictions.size() > 0) return Value::map({{"predictions", predictions}});
  return Value::map({{"traits", to_value(traits_of(read_train_job(Field(job)), cluster_of_job(job, false)))}});
}

}  // namespace meshwright::fitting
