#include "api/regress/suite_run.h"

#include <algorithm>

#include "api/run/hosts.h"
#include "exec/launch/process.h"
#include "model/base/limits.h"
#include "model/base/units.h"
#include "model/job/job.h"
#include "sim/kinds/kinds.h"
#include "sim/store/run_summary.h"

namespace meshwright::api {
namespace {

constexpr const char* kUnfinished = "unfinished";
constexpr int kSteps = 9;
constexpr int kRanksWithoutLauncher = 4;
// A link whose slow time does not repeat gets up to this many times the suite's attempts.
constexpr int kMostRounds = 3;

// Collectives and link tests that name no ranks take those that they were launched on.
Value on_launched_ranks(Value job, const std::vector<std::string>& hosts, bool measure) {
  if (measure) job = on_hosts(std::move(job), hosts);
  const JobKind& kind = job_kind(Field(job));
  if (!kind.takes_launched_ranks || job.contains("ranks")) return job;
  if (hosts.empty()) {
    if (measure || !kind.judged_by_link) job.set("ranks", kRanksWithoutLauncher);
    return job;
  }
  job.set("ranks", hosts.size());
  const int per_node = ranks_on_first_host(hosts);
  if (per_node < std::ssize(hosts) && !job.contains("ranks_per_node")) job.set("ranks_per_node", per_node);
  return job;
}

class SuiteRun {
 public:
  SuiteRun(const Suite& suite, Session& session, const RegressRequest& request, const Context& context)
      : suite_(suite),
        session_(session),
        request_(request),
        storage_(request.storage),
        context_(context),
        baseline_(request.baseline.value_or("")),
        result_{suite.name, "",
                request.baseline ? "baseline " + baseline_
                : suite.measure  ? "predictions"
                                 : ""} {}

  SuiteResult run() {
    storage_.require_writable();
    std::vector<std::optional<RunId>> baselines;
    bool guessed = false;
    for (const SuiteCase& job : suite_.cases) {
      context_.progress({"planning " + job.name});
      const PlannedJob planned = plan(job);
      if (suite_.measure) require_runnable(job, planned);
      guessed = guesses_network(planned.plan.job) || guessed;
      baselines.push_back(baseline_of(planned));
    }
    if (guessed && !request_.baseline) {
      result_.against =
          "no predictions, as this network is uncalibrated (see `meshwright calibrate`); links against each other";
    }
    const std::vector<Finding> kept = begin();
    for (std::size_t index = 0; index < suite_.cases.size(); ++index) {
      const SuiteCase& job = suite_.cases[index];
      context_.progress({fmt::format("job {} of {}: {}", index + 1, suite_.cases.size(), job.name),
                         static_cast<std::int64_t>(index), std::ssize(suite_.cases)});
      std::vector<Finding> findings;
      std::copy_if(kept.begin(), kept.end(), std::back_inserter(findings),
                   [&](const Finding& f) { return f.job == job.name; });
      const bool known = !findings.empty();
      if (!known) findings = check(job, baselines[index]);
      result_.findings.insert(result_.findings.end(), findings.begin(), findings.end());
      if (!known) save(kUnfinished);
    }
    const auto errored = [](const Finding& finding) { return finding.errored; };
    save(std::any_of(result_.findings.begin(), result_.findings.end(), errored) ? kUnfinished
         : all_passed(result_.findings)                                         ? ""
                                                                                : "a job regressed");
    return result_;
  }

 private:
  PlannedJob plan(const SuiteCase& job) const {
    return plan_input({job.name, on_launched_ranks(job.job, session_.hosts(), suite_.measure)}, suite_.measure,
                      context_.cancel);
  }

  void require_runnable(const SuiteCase& job, const PlannedJob& planned) const {
    const bool launched = !session_.launcher().empty();
    const std::int64_t most = launched ? std::ssize(session_.hosts()) : limits::kLocalRanks;
    if (planned.plan.ranks() > most) {
      throw InputError("job '{}' has {}, but {}", job.name, format_count(planned.plan.ranks(), "rank"),
                       launched ? fmt::format("{} started {}", session_.launcher(), most)
                                : fmt::format("at most {} run on one machine; use a launcher, or measure=false", most));
    }
    timing_options(planned, request_.execution);
  }

  // The newest run that this suite made; else the newest of the same plan; else the newest of the name.
  std::optional<RunId> baseline_of(const PlannedJob& job) const {
    if (!request_.baseline) return std::nullopt;
    const std::string mode = suite_.measure ? "executed" : "simulated";
    const std::string kind = kind_named(job.plan.kind).judged_by_link ? job.plan.kind : "";
    const Store store = storage_.read();
    std::optional<RunId> same_plan;
    std::optional<RunId> same_name;
    for (const RunRecord& run : store.list({.label = baseline_, .name = job.name, .kind = kind, .mode = mode})) {
      if (!run.failure.empty() || baseline_.empty()) continue;
      const SuiteMarks marks = read_summary(store.get(run.id)).marks;
      if (marks.failed_baseline == baseline_) continue;
      if (marks.suite == suite_.name) return run.id;
      if (!same_plan && run.plan_hash == job.hash) same_plan = run.id;
      if (!same_name) same_name = run.id;
    }
    if (same_name) return same_plan ? same_plan : same_name;
    refuse_option("--baseline", fmt::format("{} has no {} run of '{}' labelled '{}'; record one with --label",
                                            storage_.path(), mode, job.name, baseline_));
  }

  // Stores the suite's row, or takes up an unfinished one. Returns the verdicts that still count.
  std::vector<Finding> begin() {
    RunRecord row{
        .mode = "suite", .failure = kUnfinished, .name = suite_.name, .kind = "suite", .summary = summary_of(result_)};
    row.job = Value::map({{"measure", suite_.measure}, {"against", result_.against}, {"jobs", Value::list()}});
    for (const SuiteCase& job : suite_.cases) {
      row.job.find("jobs")->push(
          Value::map({{"name", job.name}, {"tolerance", job.tolerance}, {"job", with_absolute_paths(job.job)}}));
    }
    if (request_.resume) {
      const std::vector<RunRecord> last =
          storage_.read().list({.name = suite_.name, .mode = "suite", .limit = 1, .documents = true});
      if (!last.empty() && last[0].failure == kUnfinished && last[0].job == row.job &&
          last[0].label == storage_.label.value_or("")) {
        if (!storage_.no_store) row_ = last[0].id;
        result_.created = last[0].created;
        std::vector<Finding> kept = suite_result_from(last[0]).findings;
        std::erase_if(kept, [](const Finding& finding) { return finding.errored; });
        return kept;
      }
      context_.warn("There is no unfinished run of this very suite to resume, so it starts afresh.");
    }
    row_ = storage_.add(row);
    if (row_) result_.created = storage_.read().get(*row_).created;
    return {};
  }

  void save(const std::string& failure) const {
    if (row_) storage_.write().update(*row_, failure, summary_of(result_));
  }

  // What baseline_of needs to know of a run.
  void mark(RunRecord& run, const std::vector<Finding>& findings) const {
    add_marks(run, {suite_.name, all_passed(findings) ? "" : baseline_});
  }

  std::vector<Finding> check(const SuiteCase& job, std::optional<RunId> baseline) {
    const PlannedJob planned = plan(job);
    std::optional<LoadedRun> reference;
    if (baseline) reference = load_run(storage_.read(), *baseline);
    if (!suite_.measure) {
      std::vector<LoadedRun> runs;
      LoadedRun& run =
          runs.emplace_back(predicted(planned, predict(planned.plan, planned.cluster, {.cancel = context_.cancel})));
      std::vector<Finding> findings = judge(job, reference ? &*reference : nullptr, runs);
      mark(run.record, findings);
      storage_.add(run.record, &planned.plan, &run.trace);
      return findings;
    }
    try {
      return measure_until_passed(job, planned, std::move(reference));
    } catch (const RunError& error) {
      if (Interrupts::cause()) throw RunError("{}; --resume goes on from '{}'", error.what(), job.name);
      return {{.job = job.name, .passed = false, .errored = true, .note = error.what()}};
    }
  }

  std::vector<Finding> measure_until_passed(const SuiteCase& job, const PlannedJob& planned,
                                            std::optional<LoadedRun> reference) {
    // Predictions for a machine that was never calibrated are no reason to refuse a baseline.
    const bool only_records = guesses_network(planned.plan.job) || (!planned.cluster.calibrated && storage_.label);
    std::vector<LoadedRun> attempts;
    for (;;) {
      RunOptions options = timing_options(planned, request_.execution);
      if (!request_.execution.iters && planned.plan.stepping.steps == 0) options.steps = kSteps;
      Measured run = measure(session_, planned, options, storage_, context_);
      if (!reference && !only_records) reference = predicted(planned, std::move(run.prediction));
      attempts.push_back({std::move(run.record), planned.plan, std::move(run.measurement.trace)});
      std::vector<Finding> findings = judge(job, reference ? &*reference : nullptr, attempts);
      RunRecord& record = attempts.back().record;
      mark(record, findings);
      if (record.id != 0) storage_.write().update(record.id, record.failure, record.summary);
      if (all_passed(findings)) return findings;
      if (std::ssize(attempts) < suite_.attempts) continue;
      if (slow_links_repeat(job, findings, attempts)) return findings;
      if (std::ssize(attempts) < std::int64_t{kMostRounds} * suite_.attempts) continue;
      for (Finding& finding : findings)
        finding.note += " Its times vary widely: something else may be using the machines.";
      return findings;
    }
  }

  static LoadedRun predicted(const PlannedJob& planned, Prediction prediction) {
    return {simulated_record(planned, prediction), planned.plan, std::move(prediction.simulation.trace)};
  }

  const Suite& suite_;
  Session& session_;
  const RegressRequest& request_;
  const Storage& storage_;
  const Context& context_;
  std::string baseline_;
  SuiteResult result_;
  std::optional<RunId> row_;
};

}  // namespace

SuiteResult run_suite(const Suite& suite, Session& session, const RegressRequest& request, const Context& context) {
  return SuiteRun(suite, session, request, context).run();
}

}  // namespace meshwright::api
