#include "api/run.h"

#include <unistd.h>

#include <filesystem>

#include "api/output_file.h"
#include "api/run/checkpoints.h"
#include "api/run/hosts.h"
#include "model/base/files.h"
#include "model/plan/perfetto.h"
#include "sim/kinds/kinds.h"

namespace meshwright::api {
namespace {

namespace fs = std::filesystem;

// Found out now, and not after a long run. `path` may have yet to be made, with the folders above it.
void require_writable_folder(const std::string& option, fs::path path) {
  std::error_code ignored;
  while (!fs::exists(path, ignored) && path != path.root_path()) path = path.parent_path();
  if (!fs::is_directory(path, ignored)) refuse_option(option, path.string() + " is not a folder");
  if (access(path.c_str(), W_OK) != 0) refuse_option(option, path.string() + " cannot be written to");
}

void add_file_options(const RunRequest& request, const Plan& plan, const Context& context, RunOptions& options) {
  std::error_code ignored;
  for (const auto& [option, given] : {std::pair("--input", request.input), std::pair("--dump", request.dump)}) {
    if (given && options.kernel_seconds)
      refuse_option(option, "kernels that only wait out their time neither take nor give values");
    if (given && options.check && kind_named(plan.kind).check == JobKind::Check::kMadeUpValues)
      refuse_option(option, "--check makes up a collective's values itself; give one or the other");
  }
  if (request.input) {
    if (!fs::is_directory(*request.input, ignored)) refuse_option("--input", "there is no folder " + *request.input);
    if (plan.has_state()) refuse_option("--input", "training takes its weights from data.weights");
    options.input_folder = fs::absolute(*request.input);
  }
  if (request.dump) {
    if (request.dump->empty()) refuse_option("--dump", "the path is empty");
    options.dump_folder = fs::absolute(*request.dump);
    require_writable_folder("--dump", options.dump_folder);
    if (fs::equivalent(options.dump_folder, options.input_folder, ignored))
      refuse_option("--dump", "it would overwrite the shards of --input");
    if (fs::exists(fs::path(options.dump_folder) / fmt::format("rank{}.safetensors", plan.ranks()), ignored))
      context.warn(fmt::format("--dump: rank{}.safetensors and on are an earlier run's, and stay", plan.ranks()));
  }
  require_output_file("--trace", request.trace, request.storage, request.job.words());
}

// Ranks that never meet make a failed run too, although nothing was planned.
Session open_or_store_failure(const RunRequest& request, const Context& context) {
  try {
    return open_session(request.execution, "run", request.job.words(), context);
  } catch (const RunError& error) {
    const JobInput input = request.job.read({});
    request.storage.add({.mode = "executed",
                         .failure = error.what(),
                         .name = input.name,
                         .kind = input.saved_plan ? input.saved_plan->kind : job_kind(Field(input.job)).name,
                         .job = with_absolute_paths(input.job)});
    throw;
  }
}

}  // namespace

RunResult run(const RunRequest& request, const Context& context) {
  Session session = open_or_store_failure(request, context);
  JobInput input = request.job.read(context);
  input.job = on_hosts(std::move(input.job), session.hosts());
  RunCheckpoints checkpoints(request);
  PlannedJob job = checkpoints.plan(session, std::move(input), context.cancel);
  RunOptions options = run_options(job, request.execution, request.compute, request.check);
  add_file_options(request, job.plan, context, options);
  checkpoints.prepare(job.plan, options);

  Measured measured = measure(session, job, std::move(options), request.storage, context);
  if (request.trace) write_file(*request.trace, perfetto_json(job.plan, measured.measurement.trace));
  std::optional<SavedCheckpoint> saved = checkpoints.saved(measured.measurement);
  Named<std::int64_t> overflows = checkpoints.overflows(job.plan, measured.measurement);
  return {std::move(measured), std::move(job), std::move(saved), std::move(overflows)};
}

}  // namespace meshwright::api
