#include "sim/kinds/load.h"

#include "model/base/bundled.h"
#include "model/frameworks/model_layouts.h"
#include "model/weights/load_job.h"
#include "sim/kinds/kinds.h"

namespace meshwright {
namespace {

LoadPrediction predicted(const Plan& plan, const Cluster& /*cluster*/, const Simulation& simulation) {
  const auto bytes = static_cast<double>(plan.description.get<LoadDescription>().total_read_bytes);
  return {simulation.time_s > 0 ? bytes / simulation.time_s : 0};
}

Form form(const Value& job) {
  using enum FormField::Use;
  Form all = {{"checkpoint", "Checkpoint", 6, "", {}, "A file or folder, in any format"},
              {"model.preset", "Model", 3, "any tensors", bundled_names("models"), "Needed for a framework's layout"},
              cluster_field(3)};
  add_fields(all, job["dst"].contains("layout") ? kIdle : kUsual,
             {{"dst.mesh", "Mesh", 3, "", {}, "A shape (4, 2x4, dp=2,tp=4) or ranks (16-23)"},
              {"dst.placements", "Placements", 3, "", {}, "One for each mesh axis: S0 shards dim 0, R replicates"}});
  add_fields(all, job.contains("model") ? kUsual : kIdle,
             {{"dst.layout", "Layout", 3, "", model_layout_names()},
              {"dst.parallel", "Degrees", 3, "", {}, "Such as {tp: 4}"}});
  add_fields(all, kUsual,
             {{"dtype", "Type", 3, "as stored", usual_types()},
              scratch_field("auto"),
              flag_field("offload", "Stage on the host", "Keeps most staging windows in the host's memory")});
  return all;
}

}  // namespace

JobKind load_kind() {
  return {.name = "load",
          .marks = {"checkpoint"},
          .plan = plan_load,
          .description = &read_record<LoadDescription>,
          .predicted = predicted,
          .plan_from = plan_load_from,
          .form = form};
}

}  // namespace meshwright
