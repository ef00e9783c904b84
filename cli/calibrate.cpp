#include <filesystem>

#include "cli/job_input.h"
#include "cli/measured_input.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/cluster/description.h"
#include "sim/calibrate/cluster_fit.h"
#include "sim/store/store.h"

namespace meshwright::cli {
namespace {

MeasuredSweep stored_sweep(const Arguments& arguments, const std::string& word, const Value& given) {
  const RunRecord run = Store(store_path(arguments), Store::Access::kRead).find(word);
  const RunId id = run.id;
  if (run.kind != "collective" || run.mode == "simulated" || !run.failure.empty()) {
    throw InputError("run {} is no measurement of a collective: it is a {} {} run", id,
                     run.failure.empty() ? run.mode : "failed", run.kind);
  }
  MeasuredSweep sweep{fmt::format("run {}", id), run.job, run.summary["results"]};
  if (!sweep.job.contains("cluster") && run.mode == "executed") sweep.job.set("cluster", "local");
  apply_given(sweep.job, given);
  return sweep;
}

// A word is a file, or else a stored run.
MeasuredFile read_sweeps(const Arguments& arguments, const MeasuredInput& input) {
  if (input.sources.empty()) throw InputError("give what to fit to: nccl-tests logs, or the numbers of stored runs");
  MeasuredFile all;
  for (const std::string& source : input.sources) {
    std::error_code ignored;
    if (source != "-" && source.find_first_of("./") == std::string::npos && !std::filesystem::exists(source, ignored)) {
      all.sweeps.push_back(stored_sweep(arguments, source, input.given));
      continue;
    }
    const MeasuredFile file = read_measured(source, input.given);
    all.sweeps.insert(all.sweeps.end(), file.sweeps.begin(), file.sweeps.end());
    all.notes.insert(all.notes.end(), file.notes.begin(), file.notes.end());
  }
  return all;
}

Cluster starting_cluster(const std::vector<MeasuredSweep>& sweeps) {
  Cluster start = read_cluster(Field(sweeps.front().job)["cluster"], "dgx-h100");
  for (const MeasuredSweep& sweep : sweeps) {
    const Cluster own = read_cluster(Field(sweep.job)["cluster"], "dgx-h100");
    if (own.description == start.description) continue;
    throw InputError("{} is from {}, but {} is from {}; say which to start from with cluster=...",
                     sweeps.front().origin, start.name, sweep.origin, own.name);
  }
  return start;
}

// It names no preset or other file, so it means the same anywhere, and may replace the file that it started from.
Value fitted_description(const Cluster& start, const Calibration& calibration) {
  Value description = start.description;
  description.merge(calibration.overrides);
  description.erase("name");
  description.erase("calibrated");
  return description;
}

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

std::string to_text(const Calibration& calibration) {
  const auto spelled = [](const Value& value) {
    return value.is_text() ? value.text() : fmt::format("{:.4g}", value.number());
  };
  std::vector<std::vector<std::string>> changes = {{"constant", "before", "after"}};
  for (const auto& change : calibration.changes)
    changes.push_back({change.key, spelled(change.before), spelled(change.after)});
  std::vector<std::vector<std::string>> errors = {{"error", "times", "median before", "after", "p90 before", "after"}};
  const auto add = [&](const char* name, const ErrorSummary& before, const ErrorSummary& after) {
    auto& row = errors.emplace_back(std::vector<std::string>{name, std::to_string(before.count)});
    for (const double error : {before.median, after.median, before.p90, after.p90})
      row.push_back(fmt::format("{:.1f}%", 100 * error));
  };
  if (!calibration.left_out.empty())
    add("sizes left out of the fit", calibration.left_out_before, calibration.left_out_after);
  add("all sizes, fitted", calibration.before, calibration.after);
  return (changes.size() > 1 ? format_table(changes, "lrr") : "No constant changed.\n") + "\n" +
         format_table(errors, "lrrrrr");
}

Outcome calibrate(const Arguments& arguments) {
  MeasuredFile measured = read_sweeps(arguments, read_measured_input(arguments));
  const Cluster start = starting_cluster(measured.sweeps);
  FitOptions options;
  for (const Field& key : arguments["--fit"].items()) options.keys.push_back(key.text());
  const Calibration calibration = calibrate_cluster(start, measured.sweeps, options);
  if (calibration.left_out.empty())
    measured.notes.emplace_back("no sweep has three sizes, so none was left out as a check");

  Outcome outcome{
      to_value(calibration, measured.sweeps),
      printable(fmt::format("Fitted {} to {}", start.name, format_count(std::ssize(measured.sweeps), "sweep"))) +
          "\n\n" + to_text(calibration) + notes_text(measured.notes)};
  const Value& description = outcome.json.set("cluster", fitted_description(start, calibration));
  if (arguments.has("--output")) {
    const std::string path = arguments["--output"].text();
    write_file(path, "# Fitted by `meshwright calibrate`.\n" + to_yaml(description));
    outcome.text += printable(fmt::format("Wrote {0}. Use it with cluster={0}", path));
    if (start.name == "local")
      outcome.text += printable(fmt::format(", or copy it to {} to make it `local`", local_cluster_path()));
    outcome.text += "\n";
  } else {
    outcome.text += "Add -o CLUSTER.yaml to keep the fitted cluster.\n";
  }
  outcome.json.set("notes", Value::list(measured.notes));
  return outcome;
}

const Registration kCalibrate(
    {.name = "calibrate",
     .position = 90,
     .summary = "Fit a cluster file to measured collectives",
     .words = "LOG|ID ... [key=value ...]",
     .options = {{"-o,--output", "Write the fitted cluster", Option::Takes::kOne, "CLUSTER.yaml"},
                 {"--fit", "Fit only these keys, such as nic.bandwidth or 'nccl.*'", Option::Takes::kMany, "KEY"}},
     .examples = {"meshwright calibrate all_reduce.log all_gather.log -o ours.yaml",
                  "meshwright calibrate 12 13 cluster=dgx-a100 cluster.nic.count=4 -o ours.yaml"},
     .run = calibrate});

}  // namespace
}  // namespace meshwright::cli
