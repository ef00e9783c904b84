#include "cli/job_input.h"

#include <filesystem>

#include "model/base/files.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/job/job.h"
#include "model/plan/perfetto.h"
#include "model/plan/serialize.h"
#include "model/plan/traffic.h"
#include "sim/store/store.h"

namespace meshwright::cli {

bool names_a_file(const std::string& word) {
  std::error_code ignored;
  return !is_override(word) || std::filesystem::is_regular_file(word, ignored);
}

JobInput read_job_input(const Arguments& arguments) {
  if (arguments.words.empty())
    throw InputError("give a job: a file, an example's name, - for standard input, or key=value pairs");
  const std::string* file = nullptr;
  std::vector<std::string> overrides;
  for (const std::string& word : arguments.words) {
    if (!names_a_file(word)) {
      overrides.push_back(word);
    } else if (file != nullptr) {
      throw InputError("command line: '{}' is neither key=value nor the job file, which is '{}'", word, *file);
    } else {
      file = &word;
    }
  }
  JobInput input = file != nullptr ? load_job_input(*file) : JobInput{};
  apply_overrides(input, overrides);
  return input;
}

Planned plan_input(JobInput input, bool for_execution) {
  const bool verified_when_read = input.saved_plan.has_value();
  Planned planned = plan_job_input(std::move(input), for_execution);
  if (for_execution && !verified_when_read) require_sound(planned.plan);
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
  record.summary = to_value(prediction);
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
