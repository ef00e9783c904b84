#include "api/runs.h"

#include "cli/request.h"
#include "model/base/absent.h"
#include "model/base/document.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "report/figures.h"
#include "report/style.h"

namespace meshwright::cli {
namespace {

using Texts = std::vector<std::string>;
constexpr std::int64_t kListed = 20;

std::string to_the_minute(std::string created) {
  std::replace(created.begin(), created.end(), 'T', ' ');
  return printable(created.substr(0, std::string_view("2000-01-01 00:00").size()));
}

Outcome list(const Arguments& arguments, const Texts& /*none*/) {
  auto request = request_from_options<api::RunsRequest>(arguments);
  if (!arguments.has("--limit") && !arguments.has("--json")) request.limit = kListed;
  const api::RunList listed = api::list_runs(request);
  if (arguments.has("--json")) return {to_value(listed)};
  std::vector<Texts> rows{{"id", "when (UTC)", "mode", "job", "ranks", "cluster", "time", "predicted", "label"}};
  for (const RunRecord& run : listed.runs) {
    rows.push_back({std::to_string(run.id), to_the_minute(run.created), printable(run.mode), printable(run.name),
                    format_count(run.ranks), printable(run.cluster_name),
                    run.failure.empty() ? seconds_or_blank(run.time_s) : "failed",
                    seconds_or_blank(run.predicted_time_s), printable(run.label)});
  }
  if (listed.runs.empty()) {
    return {.text = fmt::format("No such runs in {}. `sim`, `run` and `import` store them.\n",
                                printable(request.storage.path()))};
  }
  const bool cut_short = std::ssize(listed.runs) == request.limit;
  return {.text = format_table(rows, "rlllrlrr") + (cut_short ? report::faint("--limit 0 lists all.") + "\n" : "")};
}

Outcome show(const Arguments& arguments, const Texts& words) {
  Progress line;
  const RunRecord run =
      api::show_run({words.front(), request_from_options<api::Storage>(arguments)}, terminal_context(line)).record;
  std::vector<Texts> rows;
  for (const auto& [name, text] : {std::pair{"when", to_the_minute(run.created) + " UTC"},
                                   {"label", run.label},
                                   {"kind", run.kind},
                                   {"ranks", format_count(run.ranks)},
                                   {"cluster", run.cluster_name},
                                   {"back end", run.backend},
                                   {"plan", run.plan_hash},
                                   {"version", run.version},
                                   {"prediction", run.prediction_id ? fmt::format("run {}", *run.prediction_id) : ""},
                                   {"failed", run.failure}}) {
    if (!text.empty()) rows.push_back({name, printable(text)});
  }
  std::string job;
  const std::string yaml = to_yaml(run.job);
  for (std::size_t start = 0, end = 0; start < yaml.size(); start = end + 1) {
    end = std::min(yaml.find('\n', start), yaml.size());
    job += "  " + printable(yaml.substr(start, end - start)) + "\n";
  }
  const std::string title = printable(fmt::format("Run {}: {}, {}", run.id, run.name, run.mode));
  return {to_value(run),
          report::joined_paragraphs({report::bold(title) + "\n" + format_table(rows), report::figure_table(run.summary),
                                     report::bold("Job") + "\n" + job})};
}

Outcome remove(const Arguments& arguments, const Texts& words) {
  auto request = request_from_options<api::DeleteRunsRequest>(arguments);
  for (const std::string& word : words) {
    const Value id(word);
    request.ids.push_back(Field(id, "the run's id").integer());
  }
  const api::DeletedRuns result = api::delete_runs(request);
  return {to_value(result), fmt::format("Deleted {}.\n", format_count(std::ssize(result.deleted), "run"))};
}

Outcome export_runs(const Arguments& arguments, const Texts& /*none*/) {
  Progress line;
  const api::ExportedRuns result =
      api::export_runs(request_from_options<api::ExportRunsRequest>(arguments), terminal_context(line));
  return {to_value(result),
          fmt::format("Wrote {} to {}.\n", format_count(result.exported, "run"), printable(result.file))};
}

Outcome merge(const Arguments& arguments, const Texts& words) {
  const auto storage = request_from_options<api::Storage>(arguments);
  const api::MergedRuns result = api::merge_runs({words, storage});
  return {to_value(result),
          fmt::format("Added {} to {}.\n", format_count(result.added, "run"), printable(storage.path()))};
}

struct Action {
  std::string name;
  std::string usage;  // of its words; it takes several if this ends in "..."
  Outcome (*run)(const Arguments&, const Texts&);
};

Outcome runs(const Arguments& arguments) {
  const std::vector<Action> actions{{"list", "", list},
                                    {"show", "ID", show},
                                    {"delete", "ID ...", remove},
                                    {"export", "", export_runs},
                                    {"merge", "FILE ...", merge}};
  Texts words = arguments.words.empty() ? Texts{"list"} : arguments.words;
  Texts names;
  for (const Action& action : actions) names.push_back(action.name);
  const Value asked(words.front());
  const Action& action = actions[Field(asked, "runs").choice(names)];
  words.erase(words.begin());
  if (words.empty() != action.usage.empty() || (words.size() > 1 && !action.usage.ends_with("..."))) {
    throw InputError("command line: expected `runs {} {}[options]`", action.name,
                     action.usage.empty() ? "" : action.usage + " ");
  }
  return action.run(arguments, words);
}

const Registration kRuns({
    .name = "runs",
    .position = 60,
    .summary = "List, show, delete, export or merge stored runs",
    .words = "list | show ID | delete ID ... | export -o FILE | merge FILE ...",
    .options = {{"--name", "Only runs of the job with this name; --label selects too", Option::Takes::kOne, "TEXT"},
                {"--kind", "Only this kind of job", Option::Takes::kOne, "KIND"},
                {"--mode", "Only simulated, executed, imported or suite runs", Option::Takes::kOne, "MODE"},
                {"--limit", "Only the newest so many; 0 for all", Option::Takes::kOne, "N"},
                {"-o,--output", "The .csv or .json file to export to", Option::Takes::kOne, "FILE"}},
    .examples = {"meshwright runs list --mode executed", "meshwright runs show last",
                 "meshwright runs export -o runs.csv", "meshwright runs merge cluster-runs.db"},
    .run = runs,
});

}  // namespace
}  // namespace meshwright::cli
