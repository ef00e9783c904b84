#include "api/regress/imported_run.h"

#include <algorithm>
#include <filesystem>

#include "api/import.h"
#include "model/base/bundled.h"
#include "model/base/text.h"
#include "sim/compare/imported.h"
#include "sim/store/run_summary.h"

namespace meshwright::api {
namespace {

constexpr double kTolerance = 0.05;

bool is_file(const std::string& word) {
  std::error_code ignored;
  return std::filesystem::exists(word, ignored);
}

LoadedRun read_run(const RegressRequest& request, const Changes& changes, const Context& context) {
  if (!is_file(request.suite)) {
    Field(changes.alone()).allow_only({"tolerance"});
    const Store store = request.storage.read();
    return load_run(store, find_run(store, request.suite, context).id);
  }
  const ImportResult imported =
      import_runs({.files = {request.suite}, .changes = changes, .storage = {.no_store = true}}, context);
  if (imported.log) return {imported.log->record};
  for (const std::string& note : imported.notes) context.warn("note: " + note);
  return {.record = imported.trace->record, .imported = *imported.trace->timeline};
}

/// The newest of the same name, else the newest. The profiler slows a job, so traces are held against traces.
RunId baseline_of(const RunRecord& run, const Store& store, const std::string& label, const std::string& path) {
  std::optional<RunId> newest;
  for (const RunRecord& other : store.list({.label = label, .kind = run.kind, .mode = "imported"})) {
    if (label.empty() || other.id == run.id || other.backend != run.backend) continue;
    if (read_summary(store.get(other.id)).marks.failed_baseline == label) continue;
    if (other.name == run.name) return other.id;
    if (!newest) newest = other.id;
  }
  if (newest) return *newest;
  refuse_option("--baseline",
                fmt::format("{} has no other {} run labelled '{}'; import one with --label", path, run.backend, label));
}

}  // namespace

bool names_imported_run(const RegressRequest& request) {
  const std::string& word = request.suite;
  std::error_code ignored;
  if (is_file(word))
    return names_profiler_trace(word) ||
           (std::filesystem::is_regular_file(word, ignored) && looks_like_training_log(read_log(word)));
  const std::vector<std::string> suites = bundled_names("suites");
  if (word == "-" || std::ranges::any_of(suites, [&](const std::string& suite) { return same_name(suite, word); }))
    return false;
  const Store store = request.storage.read();
  return word == "last" || parse_integer(word) || !store.list({.label = word, .mode = "imported", .limit = 1}).empty();
}

SuiteResult gate_imported_run(const RegressRequest& request, const Context& context) {
  if (request.resume) refuse_option("--resume", "is for a suite");
  Changes changes{.overrides = request.overrides};
  const Value given = changes.alone();
  const double tolerance = given.contains("tolerance") ? Field(given)["tolerance"].fraction() : kTolerance;
  std::erase_if(changes.overrides,
                [](const std::string& word) { return same_name(split(word, '=').front(), "tolerance"); });
  request.storage.require_writable();
  std::vector<LoadedRun> attempts;
  RunRecord& run = attempts.emplace_back(read_run(request, changes, context)).record;
  if (!is_imported_training(run))
    throw InputError("run {} is no imported trace or training log; gate other runs with a suite", run.id);

  std::optional<LoadedRun> reference;
  if (request.baseline) {
    const Store store = request.storage.read();
    reference = load_run(store, baseline_of(run, store, *request.baseline, request.storage.path()));
  }
  // Each night's files have a name of their own, so the history goes by the baseline's.
  const std::string name = reference ? reference->record.name : run.name;
  SuiteResult result{name, "", request.baseline ? "baseline " + *request.baseline : "",
                     judge({name, run.job, tolerance}, reference ? &*reference : nullptr, attempts)};
  if (request.storage.no_store) return result;
  if (!all_passed(result.findings)) add_marks(run, {.failed_baseline = *request.baseline});
  if (run.id != 0) {
    request.storage.write().update(run.id, run.failure, run.summary);
  } else {
    request.storage.add(run, nullptr, nullptr, &attempts.front().imported);
  }
  const std::optional<RunId> row =
      Storage{request.storage.db}.add({.mode = "suite",
                                       .failure = all_passed(result.findings) ? "" : "a job regressed",
                                       .name = name,
                                       .kind = "suite",
                                       .job = Value::map({{"against", result.against}}),
                                       .summary = summary_of(result)});
  result.created = request.storage.read().get(row.value_or(0)).created;
  return result;
}

}  // namespace meshwright::api
