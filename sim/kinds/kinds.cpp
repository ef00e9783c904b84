#include "sim/kinds/kinds.h"

#include <algorithm>
#include <filesystem>

#include "model/base/text.h"
#include "model/plan/serialize.h"

namespace meshwright {

JobKind load_kind();
JobKind reshard_kind();
JobKind flows_kind();
JobKind collective_kind();
JobKind train_kind();
JobKind links_kind();
JobKind pipeline_kind();

const std::vector<JobKind>& job_kinds() {
  static const std::vector<JobKind> kKinds = {load_kind(),  reshard_kind(), flows_kind(),   collective_kind(),
                                              train_kind(), links_kind(),   pipeline_kind()};
  return kKinds;
}

const JobKind& job_kind(const Field& job) {
  if (!job || (job.value().is_map() && job.value().size() == 0)) job.fail("the job is empty");
  std::vector<std::string> names;
  for (const JobKind& kind : job_kinds()) names.push_back(kind.name);
  if (job["kind"]) return job_kinds()[job["kind"].choice(names)];
  for (const JobKind& kind : job_kinds()) {
    if (std::any_of(kind.marks.begin(), kind.marks.end(), [&](const auto& key) { return bool(job[key]); })) return kind;
  }
  job["kind"].fail("missing, and the keys do not make it plain; give one of {}", join(names, ", "));
}

const JobKind& kind_named(std::string_view name) {
  static const JobKind kPlain;
  const auto found = std::ranges::find(job_kinds(), name, &JobKind::name);
  return found != job_kinds().end() ? *found : kPlain;
}

Plan plan_job(const Value& job, const PlanContext& context) {
  const Field root(job);
  const JobKind& kind = job_kind(root);
  Plan plan = kind.plan(root, context);
  plan.kind = kind.name;
  plan.job = with_absolute_paths(job);
  for (std::string& file : plan.files) file = std::filesystem::absolute(file);
  for (Tensor& tensor : plan.tensors) {
    if (!tensor.source.empty()) tensor.source = std::filesystem::absolute(tensor.source);
  }
  return plan;
}

Plan read_saved_plan(std::string_view text, const Source& source) {
  Plan plan = plan_from_json(text, source);
  Value saved = plan.description.value();
  saved.locate(std::make_shared<Source>(source), 0);
  plan.description = kind_named(plan.kind).description.call(Field(saved, "description"));
  return plan;
}

}  // namespace meshwright
