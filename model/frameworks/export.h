#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/cluster/cluster.h"
#include "model/plan/plan.h"
#include "model/training/job/train_job.h"

/// Hands a layout to the user's framework. docs/frameworks.md states the version that each form was checked against.
namespace meshwright {

struct Exported {
  std::string target;
  std::string version;
  /// A usual name for the file.
  std::string file_name;
  std::string text;
  /// What the user must still supply or know.
  std::vector<std::string> notes;
};

std::vector<std::string> export_targets();
/// The target that a framework profile is usually run through, or pytorch-csv.
std::string usual_export_target(std::string_view framework, bool lora = false);
/// Whether that target takes the whole layout, not the schedule alone.
bool has_export_target(std::string_view framework);

/// The layout's keys with which the job's framework would not start, or that its usual target cannot express. It needs
/// no plan, so search asks it of each layout. `chunks` are the stages on a pipeline rank.
std::vector<LayoutFault> layout_limits(const TrainJob& job, std::string_view schedule, std::int64_t chunks);

/// `plan` is of a training job, or for pytorch-csv of a pipeline job too. Throws InputError, naming every key that
/// the target cannot express.
Exported export_layout(const Plan& plan, const Cluster& cluster, std::string_view target);

}  // namespace meshwright
