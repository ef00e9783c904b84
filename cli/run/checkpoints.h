#pragma once

#include <memory>
#include <optional>

#include "cli/job_input.h"
#include "exec/runtime/checkpoint/save.h"
#include "model/checkpoint/folder.h"

namespace meshwright::cli {

/// The side of `run` that deals with checkpoints: the one that a load reads, and the one that --save writes.
class RunCheckpoints {
 public:
  explicit RunCheckpoints(const Arguments& arguments);

  /// As plan_input, but a load is planned on the files that the ranks find.
  Planned plan(Session& session, JobInput input);
  void prepare(const Plan& plan, RunOptions& options);
  /// Adds what was saved to the answer.
  void report(const Measurement& measurement, Outcome& outcome) const;

 private:
  const Arguments& arguments_;
  std::optional<SaveOptions> save_;
  std::string loaded_path_;
  std::unique_ptr<Folder> gathered_;
  std::size_t save_answer_ = 0;
  std::vector<std::string> left_out_;
};

}  // namespace meshwright::cli
