#include "cli/job_input.h"
#include "cli/output_file.h"
#include "cli/report/figures.h"
#include "cli/report/report.h"
#include "cli/terminal.h"
#include "model/base/absent.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/job/job.h"
#include "sim/predict/remedy.h"

namespace meshwright::cli {
namespace {

struct Simulated {
  Planned planned;
  Prediction prediction;
  RunRecord record;
};

Simulated simulate_input(const Arguments& arguments) {
  JobInput input = read_job_input(arguments);
  const std::string name = input.name;
  Planned planned = plan_input(std::move(input));
  Prediction prediction = predict(planned.plan, planned.cluster);
  add_remedy(planned.plan, planned.cluster, prediction);
  RunRecord record = simulated_record(planned, name, prediction);
  return {std::move(planned), std::move(prediction), std::move(record)};
}

Value store_and_describe(const Arguments& arguments, const Simulated& run) {
  const auto id = store_run(arguments, run.record, &run.planned.plan, &run.prediction.simulation.trace);
  Value json = Value::map({{"kind", run.record.kind},
                           {"plan_hash", run.record.plan_hash},
                           {"ranks", run.record.ranks},
                           {"plan_s", run.planned.plan_s},
                           {"run_id", or_null(id)}});
  json.merge(run.record.summary);
  return json;
}

std::vector<std::string> changes_of(const Arguments& arguments) {
  std::vector<std::string> changes;
  for (const Field& change : arguments["--vs"].items()) {
    if (!is_override(change.text())) change.fail("'{}' is not key=value; put the job before --vs", change.text());
    changes.push_back(change.text());
  }
  return changes;
}

/// Steps of different sizes compare only by their tokens a second.
std::string verdict_of(const Simulated& before, const Simulated& after) {
  const double rate = before.record.summary["tokens_per_s"].number();
  const double new_rate = after.record.summary["tokens_per_s"].number();
  const std::int64_t tokens = before.planned.plan.description.value()["tokens"].integer();
  const std::int64_t new_tokens = after.planned.plan.description.value()["tokens"].integer();
  if (rate > 0 && new_rate > 0 && tokens != new_tokens) {
    const double percent = 100 * (new_rate / rate - 1);
    return fmt::format("changes a step from {} to {}, and gives {} tokens a second", format_count(tokens),
                       format_count(new_tokens, "token"),
                       percent >= 0.05    ? good(fmt::format("{:.1f}% more", percent))
                       : percent <= -0.05 ? bad(fmt::format("{:.1f}% fewer", -percent))
                                          : "as many");
  }
  const double from = before.prediction.simulation.time_s;
  const double to = after.prediction.simulation.time_s;
  return to < from   ? good(fmt::format("saves {} a step", format_seconds(from - to)))
         : to > from ? bad(fmt::format("costs {} a step", format_seconds(to - from)))
                     : "leaves the time as it is";
}

std::string difference_text(const Simulated& before, const Simulated& after, const std::string& changes) {
  return figures_side_by_side("as given", before.record.summary, "changed", after.record.summary) +
         fmt::format("\n{} {}{}.\n", printable(changes), verdict_of(before, after),
                     after.record.summary["fits"] == Value(false) ? ", and " + bad("does not fit in memory") : "");
}

Outcome sim(const Arguments& arguments) {
  const std::vector<std::string> changes = changes_of(arguments);
  require_output_file(arguments, "--trace");
  const Simulated run = simulate_input(arguments);
  std::optional<Simulated> changed;
  if (!changes.empty()) {
    Arguments with_changes = arguments;
    with_changes.words.insert(with_changes.words.end(), changes.begin(), changes.end());
    changed = simulate_input(with_changes);
  }
  write_trace_if_asked(arguments, run.planned.plan, run.prediction.simulation.trace);

  Outcome outcome{.json = store_and_describe(arguments, run)};
  std::vector<std::string> paragraphs{fmt::format("{}\nPredicted time: {}\n",
                                                  bold(headline(run.record.name, run.planned, run.record.plan_hash)),
                                                  bold(format_seconds(run.prediction.simulation.time_s)))};
  if (changed) {
    outcome.json.set("vs", store_and_describe(arguments, *changed)).set("changes", Value::list(changes));
    paragraphs.push_back(difference_text(run, *changed, join(changes, " ")));
  } else if (!arguments.has("--json")) {
    paragraphs.push_back(sim_report(run.planned, run.prediction));
  }
  if (const Value& id = outcome.json["run_id"]; !id.is_null()) {
    paragraphs.push_back(
        faint(changed ? fmt::format("Stored. `meshwright compare {} {}` shows where they differ.", id.integer(),
                                    outcome.json["vs"]["run_id"].integer())
                      : fmt::format("Stored as run {}. --vs key=value shows what a change would gain.", id.integer())) +
        "\n");
  }
  outcome.text = joined_paragraphs(paragraphs);
  return outcome;
}

const Registration kSim({
    .name = "sim",
    .position = 20,
    .summary = "Predict what a job costs on a cluster, and why",
    .words = "[JOB] [key=value ...]",
    .options = {{"--vs", "Also simulate the job with these changes", Option::Takes::kMany, "key=value"},
                {"--trace", "Write a timeline that ui.perfetto.dev opens", Option::Takes::kOne, "FILE"}},
    .examples = {"meshwright sim model=llama-3-8b parallel.dp=8 parallel.zero=1 batch.global=64 batch.seq=4096",
                 "meshwright sim op=all_reduce bytes=1GiB ranks=16 --vs cluster=dgx-b200",
                 "meshwright sim plan.json --trace timeline.json"},
    .run = sim,
});

}  // namespace
}  // namespace meshwright::cli
