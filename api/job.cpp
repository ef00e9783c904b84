#include "api/job.h"

#include <algorithm>

#include "model/base/text.h"
#include "model/job/doubts.h"
#include "model/job/job.h"
#include "model/plan/serialize.h"
#include "model/plan/traffic.h"

namespace meshwright::api {
namespace {

/// A model that is given whole replaces the one before, and a map of globs or file names has no dotted form.
bool merges_key_by_key(std::string_view dotted, const Value& value) {
  if (!value.is_map() || value.size() == 0) return false;
  if (dotted == "model" && (value.contains("model_type") || value.contains("layers"))) return false;
  return std::ranges::none_of(value.keys(), [](const std::string& key) { return key.find('.') != std::string::npos; });
}

void merge_at(Value& document, const std::string& dotted, const Value& value) {
  if (!merges_key_by_key(dotted, value)) return set_dotted_key(document, dotted, value);
  for (std::size_t i = 0; i < value.size(); ++i) merge_at(document, dotted + "." + value.keys()[i], value.items()[i]);
}

}  // namespace

void Changes::apply_to(Value& document) const {
  const std::vector<Field> entries = Field(keys, "keys").entries();
  for (std::size_t i = 0; i < entries.size(); ++i) merge_at(document, keys.keys()[i], entries[i].value());
  apply_overrides(document, overrides);
}

Value Changes::alone() const {
  Value document = Value::map();
  apply_to(document);
  return document;
}

JobInput JobSource::read(const Context& context) const {
  if (!path && document.is_null() && changes.keys.size() == 0 && changes.overrides.empty())
    throw InputError("give a job: a file, an example's name, - for standard input, or key=value pairs");
  JobInput input = path ? load_job_input(*path) : JobInput{.job = document};
  for (const std::string& key : changes.keys.keys()) require_changeable(input, key);
  Changes{changes.keys}.apply_to(input.job);
  apply_overrides(input, changes.overrides);
  for (const std::string& doubt : doubts_about(input.job)) context.warn("warning: " + doubt);
  return input;
}

std::vector<std::string> JobSource::words() const {
  std::vector<std::string> all = changes.overrides;
  if (path) all.insert(all.begin(), *path);
  return all;
}

PlannedJob plan_input(JobInput input, bool for_execution, CancelToken cancel) {
  const bool verified_when_read = input.saved_plan.has_value();
  std::string name = input.name;
  Planned planned = plan_job_input(std::move(input), for_execution, cancel);
  if (for_execution && !verified_when_read) require_sound(planned.plan, cancel);
  return named(std::move(planned), std::move(name));
}

PlannedJob named(Planned planned, std::string name) {
  std::string hash = plan_hash(planned.plan);
  return {std::move(planned), std::move(name), std::move(hash)};
}

Verdict require_sound(const Plan& plan, CancelToken cancel) {
  Verdict verdict = verify(plan, cancel);
  if (verdict.fault) throw RunError("the planner made a plan that does not verify, which is a bug: {}", *verdict.fault);
  return verdict;
}

RunRecord record_of(const PlannedJob& job) {
  return {.name = job.name,
          .kind = job.plan.kind,
          .ranks = job.plan.ranks(),
          .plan_hash = job.hash,
          .cluster_name = job.cluster.name,
          .job = job.plan.job,
          .cluster = job.cluster.description};
}

RunRecord simulated_record(const PlannedJob& job, const Prediction& prediction) {
  RunRecord record = record_of(job);
  record.mode = "simulated";
  record.time_s = prediction.simulation.time_s;
  record.summary = to_value(prediction);
  record.summary.set("recv_bytes", most_received_bytes(job.plan));
  return record;
}

}  // namespace meshwright::api
