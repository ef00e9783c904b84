#include "api/export.h"

#include <cstdio>

#include "cli/request.h"
#include "model/base/text.h"

namespace meshwright::cli {
namespace {

Outcome export_job(const Arguments& arguments) {
  const auto request = job_request<api::ExportRequest>(arguments);
  Progress line;
  const api::ExportResult exported = api::export_job(request, terminal_context(line));
  std::string notes = fmt::format("For {}.\n", exported.version);
  for (const std::string& note : exported.notes) notes += printable(note) + "\n";
  if (request.output) return {to_value(exported), fmt::format("Wrote {}. {}", printable(*request.output), notes)};
  if (!arguments.has("--json")) fmt::print(stderr, "{}", notes);  // standard output is the file alone
  return {to_value(exported), exported.text};
}

const Registration kExport({
    .name = "export",
    .position = 45,
    .summary = "Write a layout as your framework takes it",
    .words = "[JOB] [key=value ...]",
    .options = {{"--to",
                 "megatron, torchtitan-0.3, torchtitan-0.4, torchtitan (TOML), deepspeed, accelerate, paddle or "
                 "pytorch-csv; by default as the job's framework",
                 Option::Takes::kOne, "TARGET"},
                {"-o,--output", "Write it to a file", Option::Takes::kOne, "FILE"}},
    .examples = {"meshwright export best.yaml --to megatron -o pretrain.sh",
                 "meshwright export stages=4 microbatches=8 schedule=zb-v times.forward=1ms --to pytorch-csv"},
    .run = export_job,
});

}  // namespace
}  // namespace meshwright::cli
