#include <filesystem>

#include "cli/calibrate/evidence.h"
#include "cli/calibrate/machines.h"
#include "cli/measured_input.h"
#include "cli/output_file.h"
#include "cli/run/measure.h"
#include "model/base/absent.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/cluster/description.h"
#include "sim/calibrate/cluster_fit.h"
#include "sim/calibrate/kernel_times.h"

namespace meshwright::cli {
namespace {

Value to_value(const ErrorSummary& errors) {
  if (errors.count == 0) return {};
  return Value::map({{"count", errors.count}, {"median", errors.median}, {"p90", errors.p90}, {"worst", errors.worst}});
}

Value to_value(const Calibration& calibration, const std::vector<MeasuredSweep>& sweeps) {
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
  return Value::map({{"before", to_value(calibration.before)},
                     {"after", to_value(calibration.after)},
                     {"left_out", Value::map({{"before", to_value(calibration.left_out_before)},
                                              {"after", to_value(calibration.left_out_after)},
                                              {"results", points}})},
                     {"overrides", calibration.overrides}});
}

std::string changes_text(const Calibration& calibration) {
  const auto spelled = [](const Value& value) {
    return value.is_text() ? value.text() : fmt::format("{:.4g}", value.number());
  };
  std::vector<std::vector<std::string>> changes = {{"constant", "before", "after"}};
  for (const auto& change : calibration.changes)
    changes.push_back({change.key, spelled(change.before), spelled(change.after)});
  return changes.size() > 1 ? format_table(changes, "lrr") : "No constant changed.\n";
}

std::string errors_text(const Calibration& calibration) {
  std::vector<std::vector<std::string>> errors = {{"error", "times", "median before", "after", "p90 before", "after"}};
  const auto add = [&](const char* name, const ErrorSummary& before, const ErrorSummary& after) {
    auto& row = errors.emplace_back(std::vector<std::string>{name, std::to_string(before.count)});
    for (const double error : {before.median, after.median, before.p90, after.p90})
      row.push_back(fmt::format("{:.1f}%", 100 * error));
  };
  if (!calibration.left_out.empty())
    add("sizes left out of the fit", calibration.left_out_before, calibration.left_out_after);
  add("all sizes, fitted", calibration.before, calibration.after);
  return format_table(errors, "lrrrrr");
}

// The file names no preset or other file, so it means the same anywhere, and may replace the one that it started from.
void conclude(Outcome& outcome, Value description, const std::string& path, const std::string& how,
              bool could_be_local) {
  description.erase("name");
  description.erase("calibrated");
  outcome.json.set("cluster", description);
  outcome.json.set("output", or_null(path));
  if (path.empty()) {
    outcome.text += "Add -o CLUSTER.yaml to keep the fitted cluster.\n";
    return;
  }
  write_file(path, fmt::format("# {} by `meshwright calibrate`.\n{}", how, to_yaml(description)));
  std::error_code ignored;
  if (std::filesystem::equivalent(path, local_cluster_path(), ignored)) {
    outcome.text += printable(fmt::format("Wrote {}, which the cluster `local` reads.", path));
  } else {
    outcome.text += printable(fmt::format("Wrote {0}. Use it with cluster={0}", path));
    if (could_be_local)
      outcome.text += printable(fmt::format(", or copy it to {} to make it `local`", local_cluster_path()));
  }
  outcome.text += "\n";
}

Outcome fit_to_evidence(const Arguments& arguments, const MeasuredInput& input) {
  for (const char* option : {"--seconds", "--no-kernels", "--backend", "--iters"}) {
    if (arguments.has(option)) throw InputError("{} is for measuring: give it without logs or runs", option);
  }
  // The cluster that it starts from may be replaced, but no log.
  require_output_file({input.sources, arguments.options}, "--output");
  Evidence evidence = read_evidence(arguments, input);
  const Cluster start = starting_cluster(evidence);
  Value description = start.description;
  Outcome outcome;
  if (!evidence.sweeps.empty()) {
    FitOptions options;
    for (const Field& key : arguments["--fit"].items()) options.keys.push_back(key.text());
    const Calibration calibration = calibrate_cluster(start, evidence.sweeps, options);
    if (calibration.left_out.empty())
      evidence.notes.emplace_back("no sweep has three sizes, so none was left out as a check");
    description.merge(calibration.overrides);
    outcome.json = to_value(calibration, evidence.sweeps);
    outcome.text =
        printable(fmt::format("Fitted {} to {}", start.name, format_count(std::ssize(evidence.sweeps), "sweep"))) +
        "\n\n" + changes_text(calibration) + "\n" + errors_text(calibration);
  }
  for (const KernelRun& run : evidence.runs) {
    add_timed_kernels(description, run.plan, run.trace, run.cluster);
    outcome.text += printable(fmt::format("Took the kernel rates of {} into {}.", run.origin, start.name)) + "\n";
  }
  outcome.text += notes_text(evidence.notes);
  outcome.json.set("notes", Value::list(evidence.notes));
  conclude(outcome, description, arguments["--output"].text_or(""), "Fitted", start.name == "local");
  return outcome;
}

// Found out before the minute of measuring.
std::string writable_output(const Arguments& arguments) {
  std::error_code ignored;
  if (!arguments.has("--output")) std::filesystem::create_directories(user_data_folder(), ignored);
  std::string path = arguments["--output"].text_or(local_cluster_path());
  require_writable_file(path);
  return path;
}

Outcome measure_machines(const Arguments& arguments, const Value& given) {
  if (arguments.has("--fit")) throw InputError("--fit needs logs or stored runs to fit to");
  Session session = open_session(arguments, "calibrate");
  require_output_file({{}, arguments.options}, "--output");
  const std::string path = writable_output(arguments);
  const Survey survey = survey_launched_machines(session, arguments, given);
  Outcome outcome{to_value(survey.fit, survey.sweeps),
                  "Measured " + survey.subject + "\n\n" + survey_table(survey.description)};
  if (!survey.sweeps.empty()) outcome.text += "\n" + errors_text(survey.fit);
  outcome.text += notes_text(survey.notes);
  outcome.json.set("notes", Value::list(survey.notes));
  Value& sweeps = outcome.json.set("sweeps", Value::list());
  for (const MeasuredSweep& sweep : survey.sweeps)
    sweeps.push(Value::map({{"op", sweep.job["op"]}, {"ranks", sweep.job["ranks"]}, {"results", sweep.results}}));
  conclude(outcome, survey.description, path, "Measured on " + survey.subject, true);
  return outcome;
}

Outcome calibrate(const Arguments& arguments) {
  const MeasuredInput input = read_measured_input(arguments);
  return input.sources.empty() ? measure_machines(arguments, input.given) : fit_to_evidence(arguments, input);
}

const Registration kCalibrate(
    {.name = "calibrate",
     .position = 90,
     .summary = "Measure the machines, or fit to logs and stored runs, and write a cluster file",
     .words = "[LOG|ID ...] [key=value ...]",
     .options = with_session_options(
         {{"-o,--output", "Write the cluster here; measuring writes the file of `local` by default",
           Option::Takes::kOne, "CLUSTER.yaml"},
          {"--seconds", "Measure for at most about this long; 60 by default", Option::Takes::kOne, "S"},
          {"--no-kernels", "Measure links and copies only"},
          {"--fit", "Fit only these keys, such as nic.bandwidth or 'nccl.*'", Option::Takes::kMany, "KEY"}}),
     .examples = {"meshwright calibrate", "srun meshwright calibrate -o ours.yaml",
                  "meshwright calibrate all_reduce.log all_gather.log -o ours.yaml",
                  "meshwright calibrate 12 13 cluster=dgx-a100 cluster.nic.count=4 -o ours.yaml"},
     .run = calibrate});

}  // namespace
}  // namespace meshwright::cli
