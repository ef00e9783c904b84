#include "sim/calibrate/measured_job.h"

#include "model/base/bundled.h"
#include "model/base/document.h"
#include "model/base/text.h"
#include "model/training/footprint.h"
#include "model/training/planner.h"
#include "sim/compare/mismatch.h"
#include "sim/compare/walk.h"
#include "sim/engine/simulate.h"
#include "sim/timeline/projection.h"

namespace meshwright {
namespace {

constexpr double kSlackOfParts = 0.25;  // of the step

/// Files are laid in, so that the result may be written over the one that it came from.
Value over_bundled_preset(const Field& field, const std::string& fallback) {
  if (!field) return Value::map({{"preset", fallback}});
  if (field.value().is_map()) {
    Value keys = over_bundled_preset(field["preset"], fallback), own = field.value();
    own.erase("preset");
    keys.merge(own);
    return keys;
  }
  for (const std::string& name : bundled_names("frameworks")) {
    if (same_name(name, field.text())) return Value::map({{"preset", name}});
  }
  const Value document = load_document(field.path());
  return over_bundled_preset(Field(document), fallback);
}

/// The step, and then those of its parts that a profile's keys can tell apart.
std::vector<double> coarse_parts(const RankParts& parts) {
  using enum Category;
  std::vector<double> figures = {parts.step_s,
                                 parts[name_of(kMatmul)],
                                 parts[name_of(kAttention)],
                                 parts[name_of(kOtherKernel)] + parts[name_of(kCopy)],
                                 parts[name_of(kOptimizer)],
                                 parts[name_of(kHost)] + parts[name_of(kDataLoading)]};
  double rest = parts.step_s;
  for (std::size_t i = 1; i < figures.size(); ++i) rest -= figures[i];
  figures.push_back(std::max(rest, 0.0));
  return figures;
}

}  // namespace

JobModel::JobModel(const MeasuredJob& measured, CancelToken cancel)
    : job_(read_train_job(Field(measured.job))),
      cluster_(cluster_of_job(measured.job, false)),
      timeline_(measured.timeline),
      cancel_(cancel) {
  profile_ = over_bundled_preset(Field(measured.job)["framework"], "megatron-core");
  job_.bind_tensors = false;
  const MeasuredStep step = read_measured_step(Field(measured.job)["measured"]);
  if (step.peak_bytes) peak_ = {{static_cast<double>(*step.peak_bytes)}};
  if (step.time_s) times_ = {{*step.time_s}};
  if (!timeline_ && !step.time_s && !step.peak_bytes)
    throw InputError("{}: measured: missing; add what you saw, as in measured: {{time: 3.2s}}", measured.origin);
  // For its errors, which name the job's file and key.
  const Plan planned = plan_on_cluster(measured.job, false, cancel).plan;
  if (!timeline_) return;
  const Timeline predicted = timeline_of(planned, simulate(planned, cluster_, {.cancel = cancel}).trace);
  if (const std::string cause = find_mismatch(*timeline_, planned, cluster_, predicted); !cause.empty())
    throw InputError("{} cannot be of that job: {}", measured.origin, cause);
  const PartNames names({timeline_.get()}, nullptr);
  const std::vector<double> parts = coarse_parts(mean_of(parts_at_ranks_of(*timeline_, *timeline_, names)));
  // The profiler slows the host, so a time that was measured without it counts for more.
  if (times_.empty()) times_ = {{parts.front()}};
  for (std::size_t i = 1; i < parts.size(); ++i) times_.push_back({parts[i], kSlackOfParts * parts.front()});
}

Plan JobModel::plan(const Value& keys) const {
  Value profile = profile_;
  profile.merge(keys);
  TrainJob job = job_;
  job.framework = read_framework(Field(profile, "framework"), "megatron-core");
  return plan_training(job, {cluster_, SimulatedCost(cluster_, cancel_), false, cancel_});
}

std::vector<double> JobModel::predict(const Value& keys, bool memory) const {
  const Plan planned = plan(keys);
  if (memory) return {static_cast<double>(training_footprint(planned, cluster_).peak_bytes())};
  if (!timeline_) return {simulate_seconds(planned, cluster_, cancel_)};
  const Timeline predicted = timeline_of(planned, simulate(planned, cluster_, {.cancel = cancel_}).trace);
  return coarse_parts(mean_of(parts_at_ranks_of(predicted, *timeline_, PartNames({&predicted}, &planned))));
}

}  // namespace meshwright
