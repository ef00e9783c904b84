#include "sim/search/search.h"

#include <algorithm>
#include <csignal>

#include "cli/job_input.h"
#include "cli/output_file.h"
#include "cli/run/hosts.h"
#include "cli/run/measure.h"
#include "cli/search/report.h"
#include "cli/terminal.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/frameworks/export.h"
#include "model/job/job.h"
#include "model/training/job/framework.h"

namespace meshwright::cli {
namespace {

constexpr std::int64_t kMostListed = 10'000;
constexpr int kRunFailed = 3;

std::atomic<bool> interrupted = false;

/// While it lives, the first Ctrl-C only sets `interrupted`.
class GentleInterrupt {
 public:
  GentleInterrupt() {
    struct sigaction action {};
    action.sa_handler = [](int) { interrupted = true; };
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    sigaction(SIGINT, &action, &before_);
  }
  GentleInterrupt(const GentleInterrupt&) = delete;
  GentleInterrupt& operator=(const GentleInterrupt&) = delete;
  ~GentleInterrupt() { sigaction(SIGINT, &before_, nullptr); }

 private:
  struct sigaction before_ {};
};

SearchOptions options_of(const Arguments& arguments) {
  SearchOptions options{.prune = !arguments.has("--no-prune"),
                        .for_execution = arguments.has("--measure"),
                        .cancel = CancelToken(interrupted)};
  options.threads = static_cast<int>(arguments["--threads"].integer_or(0, 1, 1024));
  options.top = static_cast<int>(std::max(arguments["--top"].integer_or(options.top, 1, kMostListed),
                                          arguments["--measure"].integer_or(1, 1, kMostListed)));
  for (const Field& word : arguments["--free"].items()) {
    const std::string keys = word.text();
    if (is_override(keys)) continue;
    for (const std::string_view key : split(keys, ',')) options.free.emplace_back(key);
  }
  return options;
}

SearchResult search_one(const Value& job, SearchOptions options) {
  const GentleInterrupt gentle;
  Progress progress;
  options.progress = [&](const SearchProgress& state) {
    const std::string best =
        state.best ? fmt::format("; best {}: {}", format_seconds(state.best->time_s), printable(state.best->name)) : "";
    progress.show(fmt::format("{} of {}{}", format_count(state.covered), format_count(state.layouts, "layout"), best));
  };
  return search_layouts(job, options);
}

/// Writes the file that -o names, and says what comes next.
std::string hand_over(const Arguments& arguments, const FoundLayout& winner) {
  if (!arguments.has("--output"))
    return faint("-o best.yaml saves the winner as a job, for `meshwright sim` and `meshwright export`.") + "\n";
  const std::string path = arguments["--output"].text();
  write_file(path, lower(path).ends_with(".json") ? to_json(winner.job, true) + "\n" : to_yaml(winner.job));
  const std::string framework = read_framework(Field(winner.job)["framework"], "megatron-core").name;
  const std::string next = has_export_target(framework)
                               ? fmt::format("`meshwright export {}` gives it to your framework", path)
                               : fmt::format("`meshwright export` has no target for the framework {}", framework);
  return faint(printable(fmt::format("Wrote {}. {}.", path, next))) + "\n";
}

Outcome sweep(const Arguments& arguments, const std::vector<Value>& jobs, SearchOptions options) {
  options.top = 1;
  options.front = false;
  options.sweeping = true;
  std::vector<SearchResult> results;
  for (std::size_t i = 0; i < jobs.size() && !interrupted; ++i) results.push_back(search_one(jobs[i], options));

  SearchResult all{.complete = !interrupted};
  Value each = Value::list();
  for (const SearchResult& result : results) {
    all.layouts += result.layouts;
    all.covered += result.covered;
    all.simulated += result.simulated;
    all.wall_s += result.wall_s;
    all.best.insert(all.best.end(), result.best.begin(), result.best.end());
    each.push(search_json(result));
  }
  if (all.layouts == 0 && all.complete) throw InputError(results.front().notes.back());
  std::stable_sort(all.best.begin(), all.best.end(), [](const auto& a, const auto& b) { return a.time_s < b.time_s; });
  Outcome outcome{search_json(all), sweep_report(results)};
  for (const std::string_view key : {"cluster", "framework", "gpus", "front", "why", "margin"}) outcome.json.erase(key);
  outcome.json.set("sweep", std::move(each));
  if (!all.best.empty() && arguments.has("--output")) outcome.text += hand_over(arguments, all.best.front());
  return outcome;
}

/// Fastest first. A run that fails ends the measuring, and keeps what came before.
std::vector<MeasuredLayout> measure_best(Session& session, const Arguments& arguments, const std::string& name,
                                         const SearchResult& result, std::string& failure) {
  const std::int64_t count = std::min<std::int64_t>(arguments["--measure"].integer(), std::ssize(result.best));
  std::vector<MeasuredLayout> measured;
  for (int place = 1; place <= count && failure.empty(); ++place) {
    const FoundLayout& layout = result.best[place - 1];
    const Planned planned = plan_input({name, layout.job}, true);
    RunOptions options = run_options(arguments, planned, !planned.plan.timed_only.empty());
    // The first step pays for connections and first touches.
    options.warm_ups = planned.plan.stepping.steps == 0 ? std::max<std::int64_t>(options.warm_ups, 1) : 0;
    const bool timed = bool(options.kernel_seconds);
    try {
      const Measured run = measure(session, arguments, fmt::format("{} ({})", name, layout.name), planned, options);
      measured.push_back({layout, place, run.measurement.time_s, timed, run.record.id});
    } catch (const RunError& error) {
      failure = fmt::format("Layout {} failed: {}", place, error.what());
    }
  }
  std::stable_sort(measured.begin(), measured.end(), [](const auto& a, const auto& b) { return a.time_s < b.time_s; });
  return measured;
}

/// `session` is null without --measure.
Outcome answer(const Arguments& arguments, Session* session) {
  const SearchOptions options = options_of(arguments);
  JobInput input = read_job_input(arguments);
  if (session) input.job = on_hosts(std::move(input.job), session->hosts());
  require_output_file(arguments, "--output");
  const std::vector<Value> jobs = sweep_jobs(input.job);
  if (jobs.size() > 1 && session)
    throw InputError("--measure: runs on one cluster and one number of GPUs, not a sweep");
  if (jobs.size() > 1) return sweep(arguments, jobs, options);

  const SearchResult result = search_one(jobs.front(), options);
  Outcome outcome{search_json(result)};
  std::vector<std::string> paragraphs = {search_report(result)};
  std::vector<MeasuredLayout> measured;
  if (session && result.complete) {
    std::string failure;
    measured = measure_best(*session, arguments, input.name, result, failure);
    outcome.json.set("measured", measured_json(measured));
    paragraphs.push_back(measured_report(measured));
    if (!failure.empty()) {
      outcome.json.set("error", failure);
      outcome.status = kRunFailed;
      paragraphs.push_back(bad(printable(failure)) + "\n");
    }
  }
  if (!result.best.empty()) {
    paragraphs.push_back(hand_over(arguments, measured.empty() ? result.best.front() : measured.front().layout));
  } else if (arguments.has("--output")) {
    paragraphs.push_back(fmt::format("{} was not written.\n", printable(arguments["--output"].text())));
  }
  outcome.text = joined_paragraphs(paragraphs);
  return outcome;
}

Outcome search(const Arguments& given) {
  // --free takes every word up to the next option, and those with a value are the job's.
  Arguments arguments = given;
  for (const Field& word : given["--free"].items()) {
    if (is_override(word.text())) arguments.words.push_back(word.text());
  }
  if (!arguments.has("--measure")) return answer(arguments, nullptr);
  Session session = open_session(arguments, "search");
  return answer(arguments, &session);
}

constexpr auto kOne = Option::Takes::kOne;

std::vector<Option> all_options() {
  std::vector<Option> options = {
      {"--top", "How many layouts to list; 10 by default", kOne, "N"},
      {"--free", "Search these keys although the job gives them: tp, pipeline, all, ...", Option::Takes::kMany, "KEY"},
      {"-o,--output", "Write the winner as a job", kOne, "FILE"},
      {"--threads", "All cores by default", kOne, "N"},
      {"--no-prune", "Simulate every layout that fits"},
      {"--measure", "Run the top N on the machines at hand, and rank them by measurement", kOne, "N"},
      {"--compute", "With --measure: real (where there are kernels) or timed", kOne, "HOW"}};
  for (Option& option : with_session_options({})) options.push_back(std::move(option));
  return options;
}

const Registration kSearch({
    .name = "search",
    .position = 40,
    .summary = "Find the fastest training layout that fits",
    .words = "[JOB] [key=value ...]",
    .options = all_options(),
    .examples = {"meshwright search model=llama-3-70b gpus=512 batch.global=1024 batch.seq=8192 -o best.yaml",
                 "meshwright search llama-70b --free tp pp micro",
                 "meshwright search model=llama-3-8b gpus=[16,64] batch.global=256 batch.seq=8192 budget.tokens=1T"},
    .run = search,
});

}  // namespace
}  // namespace meshwright::cli
