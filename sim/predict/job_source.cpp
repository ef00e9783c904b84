#include "sim/predict/job_source.h"

#include <filesystem>

#include "model/base/bundled.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "model/base/text.h"
#include "model/job/job.h"
#include "model/plan/serialize.h"
#include "model/plan/verify.h"
#include "model/plan/verify/effort.h"
#include "sim/kinds/kinds.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_model(const std::string& path) {
  throw InputError("{0} is a model, not a job; give it as a key, as in model={0} gpus=8", path);
}

// A saved plan may be far larger than a job, and says what it is at its start.
std::string read_job_text(const std::string& path) {
  std::error_code ignored;
  if (path != "-" && (!fs::exists(path, ignored) || fs::is_directory(path, ignored))) {
    if (const auto example = bundled_text("examples", path)) return std::string(*example);
    if (bundled_text("models", path) || fs::exists(fs::path(path) / "config.json", ignored)) refuse_model(path);
    if (path.find_first_of("./") == std::string::npos && !fs::exists(path, ignored)) {
      throw InputError("{}: there is no such file or example; {}", path, suggest(path, bundled_names("examples")));
    }
  }
  constexpr std::size_t kStart = 4096;
  return decode_text(read_file(path, [](std::string_view start) {
    return looks_like_saved_plan(decode_text(std::string(start.substr(0, kStart)))) ? limits::kPlanFileBytes
                                                                                    : limits::kTextFileBytes;
  }));
}

}  // namespace

JobInput parse_job_input(std::string_view text, const Source& source) {
  JobInput input;
  if (looks_like_saved_plan(text)) {
    input.saved_plan = read_saved_plan(text, source);
    input.job = input.saved_plan->job;
    return input;
  }
  input.job = parse_document(text, source);
  if (!input.job.is_null() && !input.job.is_map()) {
    Field(input.job).fail("a job is a map of keys and values, such as `kind: reshard`, with a space after each colon");
  }
  return input;
}

JobInput load_job_input(const std::string& path) {
  JobInput input = parse_job_input(read_job_text(path), source_of_file(path));
  if (input.job.contains("model_type")) refuse_model(path);
  if (path != "-") input.name = fs::path(path).stem();
  return input;
}

void require_changeable(const JobInput& input, const std::string& change) {
  const std::string key = lower(change.substr(0, change.find_first_of(".=")));
  if (input.saved_plan && key != "cluster" && key != "name")
    throw InputError("a saved plan is fixed, so '{}' cannot apply; only cluster and name can be set", change);
}

void apply_overrides(JobInput& input, const std::vector<std::string>& overrides) {
  for (const std::string& assignment : overrides) require_changeable(input, assignment);
  apply_overrides(input.job, overrides);
  const std::string kind = input.saved_plan ? input.saved_plan->kind : job_kind(Field(input.job)).name;
  input.name = Field(input.job)["name"].text_or(input.name.empty() ? kind : input.name);
}

Planned plan_job_input(JobInput input, bool for_execution, CancelToken cancel) {
  if (!input.saved_plan) {
    Planned planned = plan_on_cluster(input.job, for_execution, cancel);
    if (for_execution) require_verifiable(planned.plan);
    return planned;
  }
  Planned planned{std::move(*input.saved_plan), cluster_of_job(input.job, for_execution)};
  planned.plan.job = with_absolute_paths(input.job);
  if (!for_execution && !is_quick_to_verify(planned.plan)) return planned;
  require_verifiable(planned.plan);
  if (const auto fault = find_fault(planned.plan, cancel)) {
    throw InputError("{}: the saved plan does not verify: {}", input.name, *fault);
  }
  return planned;
}

}  // namespace meshwright
