#include "report/sim.h"

#include "cli/request.h"
#include "report/style.h"

namespace meshwright::cli {
namespace {

std::string stored_line(const api::SimResult& result, bool explained) {
  if (!result.run_id) return "";
  return report::faint(result.vs ? fmt::format("Stored. `meshwright compare {} {}` shows where they differ.",
                                               *result.run_id, *result.vs->run_id)
                                 : fmt::format("Stored as run {}. --vs key=value shows what a change would gain{}.",
                                               *result.run_id, explained ? "" : ", and --explain the critical path"));
}

Outcome sim(const Arguments& arguments) {
  Progress line;
  const api::SimResult result = api::simulate(job_request<api::SimRequest>(arguments), terminal_context(line));
  const bool explains = arguments.has("--explain");
  return {to_value(result), arguments.has("--json")
                                ? ""
                                : report::joined_paragraphs(
                                      {report::simulation_report(result, explains), stored_line(result, explains)})};
}

const Registration kSim({
    .name = "sim",
    .position = 20,
    .summary = "Predict what a job costs on a cluster, and why",
    .words = "[JOB] [key=value ...]",
    .options = {{"--vs", "Also simulate the job with these changes", Option::Takes::kMany, "key=value"},
                {"--explain", "Also show the critical path, and the busiest communication and links"},
                {"--trace", "Write a timeline that ui.perfetto.dev opens", Option::Takes::kOne, "FILE"}},
    .examples = {"meshwright sim model=llama-3-8b parallel.dp=8 parallel.zero=1 batch.global=64 batch.seq=4096",
                 "meshwright sim op=all_reduce bytes=1GiB ranks=16 --vs cluster=dgx-b200",
                 "meshwright sim plan.json --trace timeline.json"},
    .run = sim,
});

}  // namespace
}  // namespace meshwright::cli
