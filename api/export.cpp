#include "api/export.h"

#include "api/output_file.h"
#include "model/base/files.h"
#include "model/base/text.h"
#include "model/training/description.h"

namespace meshwright::api {

std::string usual_target(const Plan& plan) {
  const auto* training = plan.description.get_if<TrainingDescription>();
  return usual_export_target(training != nullptr ? training->framework : "", plan.job.contains("lora"));
}

ExportResult export_job(const ExportRequest& request, const Context& context) {
  if (request.to) option_choice("--to", *request.to, export_targets());
  require_output_file("--output", request.output, request.storage, request.job.words());
  const Planned planned = plan_job_input(request.job.read(context), false, context.cancel);
  const auto* training = planned.plan.description.get_if<TrainingDescription>();
  if (!request.to && training != nullptr && !has_export_target(training->framework))
    throw InputError("--to: the framework {} has no target of its own; choose one of {}", training->framework,
                     join(export_targets(), ", "));
  ExportResult result{export_layout(planned.plan, planned.cluster, request.to.value_or(usual_target(planned.plan)))};
  if (request.output) write_file(*request.output, result.text);
  return result;
}

}  // namespace meshwright::api
