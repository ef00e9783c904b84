#include "api/calibrate.h"

#include <filesystem>

#include "api/calibrate/evidence.h"
#include "api/calibrate/machines.h"
#include "api/calibrate/profile.h"
#include "api/output_file.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "model/cluster/description.h"
#include "model/job/job.h"
#include "sim/calibrate/kernel_times.h"

namespace meshwright::api {
namespace {

Value keys_of(const ErrorSummary& errors) { return errors.count == 0 ? Value() : to_value(errors); }

Value keys_of(const Calibration& calibration, const std::vector<MeasuredSweep>& sweeps) {
  Value points = Value::list();
  for (const Calibration::Point& point : calibration.left_out) {
    const MeasuredSweep& sweep = sweeps[point.sweep];
    points.push(Value::map({{"origin", sweep.origin},
                            {"op", sweep.job["op"]},
                            {"ranks", sweep.job["ranks"]},
                            {"bytes", point.bytes},
                            {"time_s", point.measured_s},
                            {"before_s", point.before_s},
                            {"after_s", point.after_s}}));
  }
  return Value::map({{"before", keys_of(calibration.before)},
                     {"after", keys_of(calibration.after)},
                     {"left_out", Value::map({{"before", keys_of(calibration.left_out_before)},
                                              {"after", keys_of(calibration.left_out_after)},
                                              {"results", points}})},
                     {"overrides", calibration.overrides}});
}

void write_cluster(CalibrateResult& result, const std::string& how) {
  result.cluster.erase("name");
  result.cluster.erase("calibrated");
  if (result.output)
    write_file(*result.output, fmt::format("# {} by `meshwright calibrate`.\n{}{}", how, poor_fit_comment(result.poor),
                                           to_yaml(result.cluster)));
}

CalibrateResult fit_to_evidence(const CalibrateRequest& request, const Value& given, const Context& context) {
  for (const auto& [option, is_given] :
       {std::pair("--seconds", request.seconds.has_value()), std::pair("--no-kernels", request.no_kernels),
        std::pair("--backend", request.execution.backend.has_value()),
        std::pair("--iters", request.execution.iters.has_value())}) {
    if (is_given) throw InputError("{} is for measuring: give it without logs or runs", option);
  }
  // The cluster that it starts from may be replaced, but no log.
  require_output_file("--output", request.output, request.storage, request.sources);
  if (names_training_runs(request)) return calibrate_profile(request, context);
  const Evidence evidence = read_evidence(request, given, context);
  const Cluster start = starting_cluster(evidence);
  CalibrateResult result{.start = start.name,
                         .sweeps = evidence.sweeps,
                         .notes = evidence.notes,
                         .cluster = start.description,
                         .output = request.output};
  if (!evidence.sweeps.empty()) {
    result.fit = calibrate_cluster(start, evidence.sweeps, {request.fit, context.cancel});
    if (result.fit.left_out.empty())
      result.notes.emplace_back("no sweep has three sizes, so none was left out as a check");
    result.cluster.merge(result.fit.overrides);
    result.poor = why_poor(result.fit.after, result.fit.left_out_after, "the measured times");
  }
  for (const KernelRun& run : evidence.runs) {
    add_timed_kernels(result.cluster, run.plan, run.trace, run.cluster);
    result.kernel_runs.push_back(run.origin);
  }
  for (const KernelFile& file : evidence.kernel_files)
    result.kernels.insert(result.kernels.end(), file.kernels.begin(), file.kernels.end());
  if (!result.kernels.empty()) fit_efficiencies(result.cluster, result.kernels);
  write_cluster(result, "Fitted");
  return result;
}

// Found out before the minute of measuring.
std::string writable_output(const CalibrateRequest& request) {
  require_output_file("--output", request.output, request.storage, {});
  std::error_code ignored;
  if (!request.output) std::filesystem::create_directories(user_data_folder(), ignored);
  std::string path = request.output.value_or(local_cluster_path());
  require_writable_file(path);
  return path;
}

CalibrateResult measure_machines(const CalibrateRequest& request, const Value& given, const Context& context) {
  if (!request.fit.empty()) throw InputError("--fit needs logs or stored runs to fit to");
  if (!request.job.empty()) refuse_option("--job", "says which job a profiler trace is of, and none is given");
  Session session = open_session(request.execution, "calibrate", request.changes.overrides, context);
  const std::string path = writable_output(request);
  const Survey survey = survey_launched_machines(session, request, given, context);
  CalibrateResult result{.measured = survey.subject,
                         .sweeps = survey.sweeps,
                         .fit = survey.fit,
                         .notes = survey.notes,
                         .cluster = survey.description,
                         .output = path};
  // What was measured directly still holds, so a noisy machine does not fail.
  if (const std::string poor = why_poor(survey.fit.after, survey.fit.left_out_after, "the measured times");
      !poor.empty())
    result.notes.push_back(
        fmt::format("the fit of collectives is poor: {}; measure again when the machines are idle", poor));
  write_cluster(result, "Measured on " + survey.subject);
  return result;
}

}  // namespace

Value CalibrateResult::fit_keys() const {
  if (measured.empty()) return sweeps.empty() ? Value() : keys_of(fit, sweeps);
  Value keys = keys_of(fit, sweeps);
  Value& listed = keys.set("sweeps", Value::list());
  for (const MeasuredSweep& sweep : sweeps) {
    Value times = Value::list();
    for (const CollectiveResult& row : sweep.results)
      times.push(Value::map({{"bytes", row.bytes}, {"time_s", row.time_s}}));
    listed.push(Value::map({{"op", sweep.job["op"]}, {"ranks", sweep.job["ranks"]}, {"results", times}}));
  }
  return keys;
}

CalibrateResult calibrate(const CalibrateRequest& request, const Context& context) {
  const Value given = with_absolute_paths(request.changes.alone());
  return request.sources.empty() ? measure_machines(request, given, context) : fit_to_evidence(request, given, context);
}

}  // namespace meshwright::api
