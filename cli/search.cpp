#include "report/search.h"

#include "api/export.h"
#include "cli/request.h"
#include "model/base/text.h"
#include "model/job/job.h"
#include "report/style.h"

namespace meshwright::cli {
namespace {

constexpr int kRunFailed = 3;

std::string next_step(const std::optional<std::string>& path, const FoundLayout* winner) {
  if (winner == nullptr) return path ? fmt::format("{} was not written.\n", printable(*path)) : "";
  if (!path)
    return report::faint("-o best.yaml saves the winner as a job, for `meshwright sim` and `meshwright export`.") +
           "\n";
  // The layout suits the framework, but that may have no such model, or no target at all.
  std::string next = fmt::format("`meshwright export {}` gives it to your framework.", *path);
  try {
    api::export_job({.job = {.document = winner->job}});
  } catch (const InputError&) {
    next = fmt::format("`meshwright sim {}` explains it.", *path);
  }
  return report::faint(printable(fmt::format("Wrote {}. {}", *path, next))) + "\n";
}

Outcome search(const Arguments& arguments) {
  auto request = job_request<api::SearchRequest>(arguments);
  // --free takes every word up to the next option, and those with a value are the job's.
  std::ranges::copy_if(request.free, std::back_inserter(request.job.changes.overrides), is_override);
  std::erase_if(request.free, is_override);
  Progress line;
  const GentleInterrupt gentle;
  api::Context context = terminal_context(line);
  context.cancel = GentleInterrupt::token();
  const api::SearchAnswer answer = api::search(request, context);
  const std::string table = report::search_report(answer), next = next_step(request.output, answer.winner());
  return {to_value(answer),
          answer.sweep.empty() ? report::joined_paragraphs({table, next}) : table + (request.output ? next : ""),
          answer.error.empty() ? 0 : kRunFailed};
}

constexpr auto kOne = Option::Takes::kOne;

std::vector<Option> all_options() {
  std::vector<Option> options = {
      {"--top", "How many layouts to list; 10 by default", kOne, "N"},
      {"--free", "Search these keys although the job gives them: tp, pipeline, all, ...", Option::Takes::kMany, "KEY"},
      {"-o,--output", "Write the winner as a job", kOne, "FILE"},
      {"--threads", "All cores by default", kOne, "N"},
      {"--headroom", "Memory to leave free, as 5% or 2GiB; by default what the memory error calls for", kOne, "SIZE"},
      {"--no-prune", "Simulate every layout that fits"},
      {"--measure", "Run the top N on the machines at hand, and rank them by measurement", kOne, "N"},
      {"--compute", "With --measure: timed, or on CPUs and for framework=meshwright, real", kOne, "HOW"}};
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
