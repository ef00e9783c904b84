#include <filesystem>

#include "cli/find_run.h"
#include "cli/job_input.h"
#include "cli/report/figures.h"
#include "cli/terminal.h"
#include "model/base/absent.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "sim/store/export.h"
#include "sim/store/store.h"

namespace meshwright::cli {
namespace {

using Words = std::vector<std::string>;
constexpr std::int64_t kListed = 20;

Store open_to_read(const Arguments& arguments) { return {store_path(arguments), Store::Access::kRead}; }

RunFilter filter_of(const Arguments& arguments, std::int64_t default_limit) {
  const Words modes{"simulated", "executed", "imported", "suite"};
  return {.label = arguments["--label"].text_or(""),
          .name = arguments["--name"].text_or(""),
          .kind = lower(arguments["--kind"].text_or("")),
          .mode = arguments["--mode"] ? modes[arguments["--mode"].choice(modes)] : "",
          .limit = arguments["--limit"].integer_or(default_limit)};
}

std::string to_the_minute(std::string created) {
  std::replace(created.begin(), created.end(), 'T', ' ');
  return printable(created.substr(0, std::string_view("2000-01-01 00:00").size()));
}

Outcome list(const Arguments& arguments, const Words& /*none*/) {
  const RunFilter filter = filter_of(arguments, arguments.has("--json") ? 0 : kListed);
  const std::vector<RunRecord> runs = open_to_read(arguments).list(filter);
  Outcome outcome;
  Value& listed = outcome.json.set("runs", Value::list());
  std::vector<Words> rows{{"id", "when (UTC)", "mode", "job", "ranks", "cluster", "time", "predicted", "label"}};
  for (const RunRecord& run : runs) {
    if (arguments.has("--json")) {
      listed.push(to_value(run));
      continue;
    }
    rows.push_back({std::to_string(run.id), to_the_minute(run.created), printable(run.mode), printable(run.name),
                    format_count(run.ranks), printable(run.cluster_name),
                    run.failure.empty() ? seconds_or_blank(run.time_s) : "failed",
                    seconds_or_blank(run.predicted_time_s), printable(run.label)});
  }
  outcome.text = runs.empty() ? fmt::format("No such runs in {}. `sim`, `run` and `import` store them.\n",
                                            printable(store_path(arguments)))
                              : format_table(rows, "rlllrlrr");
  if (filter.limit > 0 && std::ssize(runs) == filter.limit) outcome.text += faint("--limit 0 lists all.") + "\n";
  return outcome;
}

Outcome show(const Arguments& arguments, const Words& words) {
  const RunRecord run = find_run(open_to_read(arguments), words.front());
  std::vector<Words> facts;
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
    if (!text.empty()) facts.push_back({name, printable(text)});
  }
  std::string job;
  const std::string yaml = to_yaml(run.job);
  for (std::size_t start = 0, end = 0; start < yaml.size(); start = end + 1) {
    end = std::min(yaml.find('\n', start), yaml.size());
    job += "  " + printable(yaml.substr(start, end - start)) + "\n";
  }
  const std::string title = printable(fmt::format("Run {}: {}, {}", run.id, run.name, run.mode));
  return {to_value(run), joined_paragraphs({bold(title) + "\n" + format_table(facts), figure_table(run.summary),
                                            bold("Job") + "\n" + job})};
}

Outcome remove(const Arguments& arguments, const Words& words) {
  std::vector<RunId> ids;
  for (const std::string& word : words) {
    const Value id(word);
    ids.push_back(open_to_read(arguments).get(Field(id, "the run's id").integer()).id);
  }
  Store(store_path(arguments), Store::Access::kWrite).remove(ids);
  return {Value::map({{"deleted", Value::list(ids)}}),
          fmt::format("Deleted {}.\n", format_count(std::ssize(ids), "run"))};
}

Outcome export_runs(const Arguments& arguments, const Words& /*none*/) {
  const std::string path = arguments["--output"].text();
  const std::string ending = lower(std::filesystem::path(path).extension().string());
  if (ending != ".csv" && ending != ".json") arguments["--output"].fail("the name must end in .csv or .json");
  RunFilter filter = filter_of(arguments, 0);
  filter.documents = true;
  const std::vector<RunRecord> runs = open_to_read(arguments).list(filter);
  write_file(path, ending == ".csv" ? runs_to_csv(runs) : runs_to_json(runs));
  return {Value::map({{"exported", runs.size()}, {"file", path}}),
          fmt::format("Wrote {} to {}.\n", format_count(std::ssize(runs), "run"), printable(path))};
}

Outcome merge(const Arguments& arguments, const Words& words) {
  Store store(store_path(arguments), Store::Access::kWrite);
  std::int64_t added = 0;
  for (const std::string& path : words) added += store.merge(path);
  return {Value::map({{"added", added}}),
          fmt::format("Added {} to {}.\n", format_count(added, "run"), printable(store_path(arguments)))};
}

struct Action {
  std::string name;
  std::string usage;  // of its words; it takes several if this ends in "..."
  Outcome (*run)(const Arguments&, const Words&);
};

Outcome runs(const Arguments& arguments) {
  const std::vector<Action> actions{{"list", "", list},
                                    {"show", "ID", show},
                                    {"delete", "ID ...", remove},
                                    {"export", "", export_runs},
                                    {"merge", "FILE ...", merge}};
  Words words = arguments.words.empty() ? Words{"list"} : arguments.words;
  Words names;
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
