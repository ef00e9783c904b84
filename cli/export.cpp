#include "model/frameworks/export.h"

#include <cstdio>

#include "cli/job_input.h"
#include "cli/output_file.h"
#include "model/base/files.h"
#include "model/base/text.h"
#include "model/training/description.h"

namespace meshwright::cli {
namespace {

Outcome export_job(const Arguments& arguments) {
  if (arguments.has("--to")) arguments["--to"].choice(export_targets());
  require_output_file(arguments, "--output");
  const Planned planned = plan_input(read_job_input(arguments));
  const auto* training = planned.plan.description.get_if<TrainingDescription>();
  const std::string framework = training != nullptr ? training->framework : "";
  const std::string target = arguments["--to"].text_or(usual_export_target(framework));
  if (!arguments.has("--to") && training != nullptr && !has_export_target(framework))
    throw InputError("--to: the framework {} has no target of its own; choose one of {}", framework,
                     join(export_targets(), ", "));
  const Exported exported = export_layout(planned.plan, planned.cluster, target);
  Outcome outcome{Value::map({{"target", exported.target},
                              {"version", exported.version},
                              {"text", exported.text},
                              {"notes", Value::list(exported.notes)}}),
                  exported.text};
  std::string notes = fmt::format("For {}.\n", exported.version);
  for (const std::string& note : exported.notes) notes += printable(note) + "\n";
  if (const Field path = arguments["--output"]) {
    write_file(path.text(), exported.text);
    outcome.text = fmt::format("Wrote {}. {}", printable(path.text()), notes);
  } else if (!arguments.has("--json")) {
    fmt::print(stderr, "{}", notes);  // standard output is the file alone
  }
  return outcome;
}

const Registration kExport({
    .name = "export",
    .position = 45,
    .summary = "Write a layout as your framework takes it",
    .words = "[JOB] [key=value ...]",
    .options = {{"--to", "megatron, torchtitan, paddle, deepspeed or pytorch-csv; by default as the job's framework",
                 Option::Takes::kOne, "TARGET"},
                {"-o,--output", "Write it to a file", Option::Takes::kOne, "FILE"}},
    .examples = {"meshwright export best.yaml --to megatron -o pretrain.sh",
                 "meshwright export stages=4 microbatches=8 schedule=zb-v times.forward=1ms --to pytorch-csv"},
    .run = export_job,
});

}  // namespace
}  // namespace meshwright::cli
