#pragma once

#include <memory>
#include <optional>

#include "api/run.h"
#include "exec/runtime/checkpoint/save.h"
#include "model/checkpoint/folder.h"

namespace meshwright::api {

/// The side of `run` that deals with checkpoints: the one that a load reads, and the one that --save writes.
class RunCheckpoints {
 public:
  explicit RunCheckpoints(const RunRequest& request);

  /// As plan_input, but a load is planned on the files that the ranks find.
  PlannedJob plan(Session& session, JobInput input, CancelToken cancel);
  void prepare(const Plan& plan, RunOptions& options);
  std::optional<SavedCheckpoint> saved(const Measurement& measurement) const;
  Named<std::int64_t> overflows(const Plan& plan, const Measurement& measurement) const;

 private:
  const RunRequest& request_;
  std::optional<SaveOptions> save_;
  std::string loaded_path_;
  std::unique_ptr<Folder> gathered_;
  std::optional<std::size_t> audit_answer_;
  std::size_t save_answer_ = 0;
  std::vector<std::string> left_out_;
};

}  // namespace meshwright::api
