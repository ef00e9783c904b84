#include "cli/job_input.h"

#include <filesystem>

#include "model/base/bundled.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/job/job.h"
#include "model/plan/perfetto.h"
#include "model/plan/serialize.h"
#include "model/plan/traffic.h"
#include "sim/store/store.h"

namespace meshwright::cli {
namespace {

namespace fs = std::filesystem;

bool names_a_file(const std::string& word) {
  std::error_code ignored;
  return !is_override(word) || fs::is_regular_file(word, ignored);
}

// A saved plan may be far larger than a job, and says what it is at its start.
std::string read_job_text(const std::string& path) {
  std::error_code ignored;
  if (path != "-" && !fs::exists(path, ignored)) {
    if (const auto example = bundled_text("examples", path)) return std::string(*example);
    if (path.find_first_of("./") == std::string::npos) {
      throw InputError("{}: there is no such file or example; {}", path, suggest(path, bundled_names("examples")));
    }
  }
  constexpr std::size_t kStart = 256;
  return decode_text(read_file(path, [](std::string_view start) {
    return looks_like_saved_plan(start.substr(0, kStart)) ? limits::kPlanFileBytes : limits::kTextFileBytes;
  }));
}

void read_job_file(const std::string& path, JobInput& input) {
  const std::string text = read_job_text(path);
  if (looks_like_saved_plan(text)) {
    input.saved_plan = plan_from_json(text, source_of_file(path));
    input.job = input.saved_plan->job;
  } else {
    input.job = parse_document(text, source_of_file(path));
    if (!input.job.is_null() && !input.job.is_map())
      Field(input.job).fail("a job is a map of keys and values, such as `kind: reshard`");
  }
  if (path != "-") input.name = fs::path(path).stem();
}

}  // namespace

JobInput read_job_input(const Arguments& arguments) {
  if (arguments.words.empty())
    throw InputError("give a job: a file, an example's name, - for standard input, or key=value pairs");
  JobInput input;
  const std::string* file = nullptr;
  for (const std::string& word : arguments.words) {
    if (!names_a_file(word)) continue;
    if (file != nullptr)
      throw InputError("command line: '{}' is neither key=value nor the job file, which is '{}'", word, *file);
    file = &word;
  }
  if (file != nullptr) read_job_file(*file, input);
  for (const std::string& word : arguments.words) {
    if (&word == file) continue;
    const std::string key = lower(word.substr(0, word.find_first_of(".=")));
    if (input.saved_plan && key != "cluster" && key != "name") {
      throw InputError("{}: a saved plan is fixed, so '{}' cannot apply; only cluster and name can be set", *file,
                       word);
    }
    apply_override(input.job, word);
  }
  const std::string kind = input.saved_plan ? input.saved_plan->kind : job_kind(Field(input.job));
  input.name = Field(input.job)["name"].text_or(input.name.empty() ? kind : input.name);
  return input;
}

Planned plan_input(JobInput input, bool for_execution) {
  if (input.saved_plan) {
    Planned planned{std::move(*input.saved_plan), cluster_of_job(input.job, for_execution)};
    planned.plan.job = with_absolute_paths(input.job);
    if (const auto fault = find_fault(planned.plan))
      throw InputError("{}: the saved plan does not verify: {}", input.name, *fault);
    return planned;
  }
  Planned planned = plan_on_cluster(input.job, for_execution);
  if (for_execution) require_sound(planned.plan);
  return planned;
}

Verdict require_sound(const Plan& plan) {
  Verdict verdict = verify(plan);
  if (verdict.fault) throw RunError("the planner made a plan that does not verify, which is a bug: {}", *verdict.fault);
  return verdict;
}

std::string headline(const std::string& name, const Planned& planned, const std::string& hash) {
  const std::string& kind = planned.plan.kind;
  return printable(fmt::format("{}{}, {} on {}{}, plan {}", name == kind ? "" : name + ": ", kind,
                               format_count(planned.plan.ranks(), "rank"), planned.cluster.name,
                               planned.cluster.calibrated ? "" : " (uncalibrated: see `meshwright calibrate`)", hash));
}

RunRecord record_of(const Planned& planned, const std::string& name) {
  return {.name = name,
          .kind = planned.plan.kind,
          .ranks = planned.plan.ranks(),
          .plan_hash = plan_hash(planned.plan),
          .cluster_name = planned.cluster.name,
          .job = planned.plan.job,
          .cluster = planned.cluster.description};
}

RunRecord simulated_record(const Planned& planned, const std::string& name, const Prediction& prediction) {
  RunRecord record = record_of(planned, name);
  record.mode = "simulated";
  record.time_s = prediction.simulation.time_s;
  record.summary = prediction.summary;
  record.summary.set("recv_bytes", most_received_bytes(planned.plan));
  return record;
}

std::string store_path(const Arguments& arguments) { return arguments["--db"].text_or(Store::default_path()); }

void require_store(const Arguments& arguments) {
  if (!arguments.has("--no-store")) Store(store_path(arguments), Store::Access::kWrite);
}

std::optional<RunId> store_run(const Arguments& arguments, RunRecord record, const Plan* plan, const Trace* trace) {
  if (arguments.has("--no-store")) return std::nullopt;
  record.label = arguments["--label"].text_or(record.label);
  return Store(store_path(arguments), Store::Access::kWrite).add(record, plan, trace);
}

void write_trace_if_asked(const Arguments& arguments, const Plan& plan, const Trace& trace) {
  if (arguments.has("--trace")) write_file(arguments["--trace"].text(), perfetto_json(plan, trace));
}

}  // namespace meshwright::cli
