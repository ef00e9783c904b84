#include "sim/predict/prediction.h"

#include <map>

#include "model/base/stopwatch.h"
#include "model/links/links.h"
#include "sim/predict/collective.h"
#include "sim/predict/explanation_summary.h"
#include "sim/predict/flows_summary.h"
#include "sim/predict/load_summary.h"
#include "sim/predict/pipeline_summary.h"
#include "sim/predict/train_summary.h"

namespace meshwright {
namespace {

/// Adds a kind's own keys to the summary.
using Summarizer = void (*)(const Plan& plan, const Cluster& cluster, Prediction& prediction);

void summarize_links(const Plan& plan, const Cluster& cluster, Prediction& prediction) {
  prediction.summary.set("link_times", to_value(link_times(plan, prediction.simulation.trace, cluster)));
}

const std::map<std::string, Summarizer> kSummarizers = {
    {"load", summarize_load},      {"flows", summarize_flows}, {"collective", summarize_collective},
    {"train", summarize_training}, {"links", summarize_links}, {"pipeline", summarize_pipeline},
};

}  // namespace

Prediction predict(const Plan& plan, const Cluster& cluster, const SimOptions& options) {
  const Stopwatch stopwatch;
  Prediction prediction{simulate(plan, cluster, options)};
  prediction.summary.set("time_s", prediction.simulation.time_s);
  const auto summarizer = kSummarizers.find(plan.kind);
  if (summarizer != kSummarizers.end()) summarizer->second(plan, cluster, prediction);
  if (!cluster.calibrated) prediction.summary.set("calibrated", false);
  if (options.trace) summarize_explanation(prediction);
  prediction.summary.set("wall_s", stopwatch.seconds());
  return prediction;
}

}  // namespace meshwright
