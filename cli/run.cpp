#include <unistd.h>

#include <filesystem>

#include "cli/job_input.h"
#include "cli/output_file.h"
#include "cli/run/checkpoints.h"
#include "cli/run/hosts.h"
#include "cli/run/measure.h"
#include "cli/run/report.h"
#include "model/base/absent.h"
#include "model/job/job.h"
#include "sim/kinds/kinds.h"

namespace meshwright::cli {
namespace {

namespace fs = std::filesystem;

constexpr auto kOne = Option::Takes::kOne;

// Found out now, and not after a long run. `path` may have yet to be made, with the folders above it.
void require_writable_folder(const Field& option, fs::path path) {
  std::error_code ignored;
  while (!fs::exists(path, ignored) && path != path.root_path()) path = path.parent_path();
  if (!fs::is_directory(path, ignored)) option.fail("{} is not a folder", path.string());
  if (access(path.c_str(), W_OK) != 0) option.fail("{} cannot be written to", path.string());
}

std::string absolute_path(const Field& option) {
  if (option.text().empty()) option.fail("the path is empty");
  return fs::absolute(option.text());
}

void read_file_options(const Arguments& arguments, const Plan& plan, RunOptions& options) {
  std::error_code ignored;
  for (const Field& option : {arguments["--input"], arguments["--dump"]}) {
    if (option && options.kernel_seconds)
      option.fail("kernels that only wait out their time neither take nor give values");
    if (option && options.check && kind_named(plan.kind).check == JobKind::Check::kMadeUpValues)
      option.fail("--check makes up a collective's values itself; give one or the other");
  }
  if (const Field input = arguments["--input"]) {
    if (!fs::is_directory(input.text(), ignored)) input.fail("there is no folder {}", input.text());
    if (plan.has_state()) input.fail("training takes its weights from data.weights");
    options.input_folder = absolute_path(input);
  }
  if (const Field dump = arguments["--dump"]) {
    options.dump_folder = absolute_path(dump);
    require_writable_folder(dump, options.dump_folder);
    if (fs::equivalent(options.dump_folder, options.input_folder, ignored))
      dump.fail("it would overwrite the shards of --input");
  }
  require_output_file(arguments, "--trace");
}

// Ranks that never meet make a failed run too, although nothing was planned.
Session open_or_store_failure(const Arguments& arguments) {
  try {
    return open_session(arguments, "run");
  } catch (const RunError& error) {
    const JobInput input = read_job_input(arguments);
    store_run(arguments, {.mode = "executed",
                          .failure = error.what(),
                          .name = input.name,
                          .kind = input.saved_plan ? input.saved_plan->kind : job_kind(Field(input.job)).name,
                          .job = with_absolute_paths(input.job)});
    throw;
  }
}

Outcome run(const Arguments& arguments) {
  Session session = open_or_store_failure(arguments);
  JobInput input = read_job_input(arguments);
  const std::string name = input.name;
  input.job = on_hosts(std::move(input.job), session.hosts());
  RunCheckpoints checkpoints(arguments);
  const Planned planned = checkpoints.plan(session, std::move(input));
  RunOptions options = run_options(arguments, planned);
  read_file_options(arguments, planned.plan, options);
  checkpoints.prepare(planned.plan, options);

  const Measured result = measure(session, arguments, name, planned, std::move(options));
  write_trace_if_asked(arguments, planned.plan, result.measurement.trace);
  const RunRecord& record = result.record;
  Value json = Value::map({{"kind", record.kind},
                           {"plan_hash", record.plan_hash},
                           {"ranks", record.ranks},
                           {"run_id", record.id != 0 ? Value(record.id) : Value()},
                           {"prediction_id", or_null(record.prediction_id)},
                           {"predicted_time_s", result.prediction.simulation.time_s}});
  for (std::size_t i = 0; i < record.summary.size(); ++i) json.set(record.summary.keys()[i], record.summary.items()[i]);
  if (!planned.plan.unused.empty()) json.set("unused", Value::list(planned.plan.unused));
  Outcome outcome{std::move(json), run_report(planned, result), record.failure.empty() ? 0 : 1};
  checkpoints.report(result.measurement, outcome);
  return outcome;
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
