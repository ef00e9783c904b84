#include "model/collective/results.h"
#include "sim/calibrate/cluster_fit.h"
#include "sim/network/alone.h"
#include "tests/accuracy/fit_presets.h"

namespace meshwright::fitting {

Value predict_sweep(const Value& request) {
  const Field keys = Field(request)["job"];
  const CollectiveJob job = read_collective_job(keys);
  const Fabric fabric(read_job_cluster(keys, "none"), job.ranks);
  Value times = Value::list();
  for (const Field& bytes : keys["bytes"].items())
    times.push(run_alone(fabric, job.op, job.ranks, job.whole_size(bytes.integer())).seconds());
  return Value::map({{"time_s", times}});
}

Value fit_library(const Value& request) {
  std::vector<MeasuredSweep> sweeps;
  for (Value job : request["sweeps"].items()) {
    const CollectiveOp op = parse_collective_op(job["op"].text()).value_or(CollectiveOp::kAllReduce);
    std::vector<CollectiveResult> results;
    for (std::size_t i = 0; i < job["bytes"].size(); ++i) {
      results.push_back(result_row(op, static_cast<Rank>(job["ranks"].integer()), job["bytes"].items()[i].integer(),
                                   job["time_s"].items()[i].number()));
    }
    job.erase("time_s");
    job.set("kind", "collective");
    sweeps.push_back({"a published sweep", std::move(job), std::move(results)});
  }
  FitOptions options{.own_clusters = true};
  for (const Value& key : request["keys"].items()) options.keys.push_back(key.text());
  const Value start = Value::map({{"nccl", request["start"]}});
  const Calibration calibration = calibrate_cluster(read_cluster(Field(start), "dgx-a100"), sweeps, options);
  Value left_out = Value::list();
  for (const Calibration::Point& point : calibration.left_out)
    left_out.push(
        Value::map({{"sweep", point.sweep}, {"measured_s", point.measured_s}, {"predicted_s", point.after_s}}));
  return Value::map({{"changes", calibration.overrides["nccl"]}, {"left_out", left_out}});
}

}  // namespace meshwright::fitting
