#include <algorithm>
#include <filesystem>

#include "model/base/text.h"
#include "model/checkpoint/load/planner.h"
#include "model/collective/collective_job.h"
#include "model/flows/flows_job.h"
#include "model/job/job.h"
#include "model/links/links.h"
#include "model/pipeline/pipeline_job.h"
#include "model/reshard/planner.h"
#include "model/training/planner.h"

namespace meshwright {
namespace {

struct JobKind {
  std::string name;
  /// Keys that make the kind plain where `kind` is left out. The first kind with one wins.
  std::vector<std::string> marks;
  Planner planner;
};

const std::vector<JobKind>& kinds() {
  static const std::vector<JobKind> kKinds = {
      {"load", {"checkpoint"}, plan_load},
      {"reshard", {"src", "dst", "shape", "tensors", "weights"}, plan_reshard},
      {"flows", {"flows"}, plan_flows},
      {"collective", {"op"}, plan_collective},
      {"train", {"model", "batch", "parallel"}, plan_train_job},
      {"links", {}, plan_links},
      {"pipeline", {"stages", "microbatches", "schedule"}, plan_pipeline},
  };
  return kKinds;
}

const JobKind& find_kind(const Field& job) {
  if (!job || (job.value().is_map() && job.value().size() == 0)) job.fail("the job is empty");
  std::vector<std::string> names;
  for (const JobKind& kind : kinds()) names.push_back(kind.name);
  if (job["kind"]) return kinds()[job["kind"].choice(names)];
  for (const JobKind& kind : kinds()) {
    if (std::any_of(kind.marks.begin(), kind.marks.end(), [&](const auto& key) { return bool(job[key]); })) return kind;
  }
  job["kind"].fail("missing, and the keys do not make it plain; give one of {}", join(names, ", "));
}

}  // namespace

std::string job_kind(const Field& job) { return find_kind(job).name; }

std::vector<std::string> with_common_keys(std::vector<std::string> own) {
  own.insert(own.end(), {"kind", "name", "cluster"});
  return own;
}

Plan plan_job(const Value& job, const PlanContext& context) {
  const Field root(job);
  const JobKind& kind = find_kind(root);
  Plan plan = kind.planner(root, context);
  plan.kind = kind.name;
  plan.job = with_absolute_paths(job);
  for (std::string& file : plan.files) file = std::filesystem::absolute(file);
  for (Tensor& tensor : plan.tensors) {
    if (!tensor.source.empty()) tensor.source = std::filesystem::absolute(tensor.source);
  }
  return plan;
}

}  // namespace meshwright
