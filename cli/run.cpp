#include "report/run.h"

#include "cli/request.h"

namespace meshwright::cli {
namespace {

constexpr auto kOne = Option::Takes::kOne;

Outcome run(const Arguments& arguments) {
  Progress line;
  const api::RunResult result = api::run(job_request<api::RunRequest>(arguments), terminal_context(line));
  return {to_value(result), report::run_report(result), result.record.failure.empty() ? 0 : 1};
}

const Registration kRun({
    .name = "run",
    .position = 30,
    .summary = "Run a job on real ranks, and set the result beside its prediction",
    .words = "[JOB] [key=value ...]",
    .options = with_session_options({
        {"--check", "Check every element of the result; for training, compare with a run on one rank"},
        {"--compute", "real arithmetic, or timed: wait out each kernel's predicted time, and communicate for real",
         kOne, "real|timed"},
        {"--input", "Read each rank's source shards from DIR/rank<N>.safetensors", kOne, "DIR"},
        {"--dump", "Write each rank's destination shards to DIR/rank<N>.safetensors", kOne, "DIR"},
        {"--save", "Write the result as a checkpoint, each rank its own part", kOne, "DIR"},
        {"--to", "The format of --save: hf (the default), safetensors, dcp or paddle", kOne, "FORMAT"},
        {"--overwrite", "Let --save replace a checkpoint"},
        {"--trace", "Write the measured timeline, which ui.perfetto.dev opens", kOne, "FILE"},
    }),
    .examples = {"meshwright run shape=[4,8] mesh=4 src=S0 dst=R --check",
                 "meshwright run op=all_reduce bytes=1KiB..16MiB ranks=2",
                 "mpirun -n 4 meshwright run plan.json --trace timeline.json"},
    .run = run,
});

}  // namespace
}  // namespace meshwright::cli
