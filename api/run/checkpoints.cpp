#include "api/run/checkpoints.h"

#include "exec/runtime/checkpoint/audit.h"
#include "exec/runtime/checkpoint/digests.h"
#include "exec/runtime/checkpoint/discovery.h"
#include "model/base/stopwatch.h"
#include "model/checkpoint/load/planner.h"
#include "model/training/job/data_files.h"
#include "sim/kinds/kinds.h"

namespace meshwright::api {
namespace {

/// Only a load holds offsets into files. Other plans find their tensors by name as they run.
void check_saved_load(Session& session, const Plan& plan) {
  if (plan.source_digest.empty() || plan.tensors.empty()) return;
  const std::string& path = plan.tensors.front().source;
  std::unique_ptr<Folder> folder = gather_checkpoint(session, path, false);
  if (!folder) folder = std::make_unique<LocalFolder>(path);
  require_unchanged(plan, *folder);
}

/// A resumed run's first batch is settled when it is planned.
void check_saved_resume(const Plan& plan) {
  const Field data = Field(plan.job)["data"];
  if (!data["resume"] || data["first_step"]) return;
  const std::int64_t now = saved_batches(data["resume"]);
  for (const Tensor& tensor : plan.tensors) {
    if (tensor.name != kBatchesName || tensor.parameter == static_cast<double>(now)) continue;
    throw InputError("{}: it has changed since the plan was made, from step {} to step {}; plan again",
                     data["resume"].path(), tensor.parameter, now);
  }
}

}  // namespace

RunCheckpoints::RunCheckpoints(const RunRequest& request) : request_(request) {
  if (!request.save) {
    if (request.to || request.overwrite) throw InputError("--to and --overwrite go with --save");
    return;
  }
  if (request.save->empty()) refuse_option("--save", "the path is empty");
  save_ = {.path = *request.save, .overwrite = request.overwrite};
  if (request.save->ends_with(".safetensors")) save_->output.format = CheckpointFormat::kSafetensors;
  if (request.to)
    save_->output.format = static_cast<CheckpointFormat>(option_choice("--to", *request.to, checkpoint_format_names()));
}

PlannedJob RunCheckpoints::plan(Session& session, JobInput input, CancelToken cancel) {
  if (!input.saved_plan && job_kind(Field(input.job)).plan_from != nullptr) {
    loaded_path_ = Field(input.job)["checkpoint"].path();
    gathered_ = gather_checkpoint(session, loaded_path_, save_.has_value());
  }
  if (!gathered_) {
    const bool saved = input.saved_plan.has_value();
    PlannedJob planned = plan_input(std::move(input), true, cancel);
    if (saved) {
      check_saved_load(session, planned.plan);
      check_saved_resume(planned.plan);
    }
    return planned;
  }
  Planned planned{.cluster = cluster_of_job(input.job, true)};
  const Stopwatch stopwatch;
  planned.plan = job_kind(Field(input.job))
                     .plan_from(*gathered_, Field(input.job), {planned.cluster, SimulatedCost(planned.cluster), true});
  planned.plan_s = stopwatch.seconds();
  require_sound(planned.plan, cancel);
  return named(std::move(planned), input.name);
}

void RunCheckpoints::prepare(const Plan& plan, RunOptions& options) {
  if (!loaded_path_.empty()) options.before.push_back(own_paths_request(loaded_path_));
  if (gathered_ && options.check) options.checker = digest_check_request(plan, *gathered_);
  if (kind_named(plan.kind).plan_from != nullptr && !request_.execution.iters) {
    // A second read would come from the page cache, and take long to say nothing.
    options.steps = 1;
    options.warm_ups = 0;
  }
  if (const auto audit = options.kernel_seconds ? std::nullopt : audit_request(plan, gathered_.get())) {
    // Training should not start from damaged state. Other runs are timed, which a warm page cache would flatter.
    if (!plan.has_state()) audit_answer_ = options.after.size();
    (plan.has_state() ? options.before : options.after).push_back(*audit);
  }
  if (!save_) return;
  if (options.kernel_seconds) refuse_option("--save", "kernels that only wait out their time give no values to save");
  save_answer_ = options.after.size();
  left_out_ = add_save(plan, *save_, gathered_.get(), options);
}

std::optional<SavedCheckpoint> RunCheckpoints::saved(const Measurement& measurement) const {
  if (!save_) return std::nullopt;
  SavedCheckpoint saved{.path = save_->path, .format = name_of(save_->output.format), .left_out = left_out_};
  for (const Value& given : measurement.answers.at(save_answer_)) {
    saved.bytes += given.integer();
    saved.ranks += given.integer() > 0 ? 1 : 0;
  }
  return saved;
}

Named<std::int64_t> RunCheckpoints::overflows(const Plan& plan, const Measurement& measurement) const {
  return audit_answer_ ? overflows_in(plan, measurement.answers.at(*audit_answer_)) : Named<std::int64_t>{};
}

}  // namespace meshwright::api
