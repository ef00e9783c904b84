#include "api/calibrate.h"

#include "cli/request.h"
#include "report/calibration.h"

namespace meshwright::cli {
namespace {

Outcome calibrate(const Arguments& arguments) {
  auto request = request_from_options<api::CalibrateRequest>(arguments);
  const Words words(arguments.words);
  request.sources = words.files;
  request.changes = words.changes;
  Progress line;
  const api::CalibrateResult result = api::calibrate(request, terminal_context(line));
  return {to_value(result), report::calibration_report(result), result.poor.empty() ? 0 : 1};
}

const Registration kCalibrate(
    {.name = "calibrate",
     .position = 90,
     .summary = "Measure the machines, or fit a cluster or a framework to what was measured",
     .words = "[LOG|JOB|TRACE|ID ...] [key=value ...]",
     .options = with_session_options(
         {{"-o,--output", "Write the cluster or the profile here; measuring writes the file of `local` by default",
           Option::Takes::kOne, "FILE"},
          {"--job", "The job that the traces are of; or one for each, in their order", Option::Takes::kMany, "JOB"},
          {"--seconds", "Measure for at most about this long; 60 by default", Option::Takes::kOne, "S"},
          {"--no-kernels", "Measure links and copies only"},
          {"--fit", "Fit only these keys, such as nic.bandwidth or 'nccl.*'", Option::Takes::kMany, "KEY"}}),
     .examples = {"meshwright calibrate", "srun meshwright calibrate -o ours.yaml",
                  "meshwright calibrate all_reduce.log all_gather.log -o ours.yaml",
                  "meshwright calibrate 12 13 cluster=dgx-a100 cluster.nic.count=4 -o ours.yaml",
                  "meshwright calibrate jobs/*.yaml -o our-stack.yaml"},
     .run = calibrate});

}  // namespace
}  // namespace meshwright::cli
