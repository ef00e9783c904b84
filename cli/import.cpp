#include "api/import.h"

#include <algorithm>

#include "api/import_job.h"
#include "cli/request.h"
#include "model/base/document.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "report/style.h"
#include "report/trace.h"

namespace meshwright::cli {
namespace {

std::vector<std::string> table_row(const MeasuredSweep& sweep, const RunRecord& record) {
  const CollectiveResult largest = std::ranges::max(sweep.results, {}, &CollectiveResult::bytes);
  return {record.id != 0 ? std::to_string(record.id) : "",
          printable(Field(sweep.job)["op"].text_or("unknown")),
          record.ranks > 0 ? format_count(record.ranks) : "unknown",
          printable(record.cluster_name),
          std::to_string(sweep.results.size()),
          format_bytes(largest.bytes),
          format_seconds(largest.time_s),
          largest.busbw ? format_bytes_per_second(*largest.busbw) : ""};
}

Outcome import_job(const Arguments& arguments, const Words& words) {
  if (words.files.empty()) throw InputError("--from: give one file to import, or - for standard input");
  if (arguments.has("--job")) throw InputError("--job: says which job profiler traces are of, and --from reads none");
  auto request = request_from_options<api::ImportJobRequest>(arguments);
  request.file = words.files.front();
  request.arguments.assign(words.files.begin() + 1, words.files.end());
  request.changes = words.changes;
  const api::ImportedJob imported = api::import_job(request);
  if (!request.output) return {to_value(imported), imported.remarks() + to_yaml(imported.job)};
  return {to_value(imported),
          fmt::format(
              "{0}Wrote {1}, a job for {2}. `meshwright sim {1}` predicts it, and `meshwright search {1} --free all` "
              "looks for a faster layout.\n",
              imported.remarks(), printable(*request.output), format_count(imported.ranks, "GPU"))};
}

std::string trace_answer(const api::ImportResult& result) {
  std::string text = report::trace_text(result.trace->report, *result.ranks) + report::note_lines(result.notes);
  if (result.run_ids.empty()) return text;
  return text + fmt::format("Stored as run {0}. `meshwright compare {0}{1}` sets it beside its prediction.\n",
                            result.run_ids.front(), result.trace->record.job.contains("model") ? "" : " --job JOB");
}

std::string log_answer(const api::ImportResult& result, const std::optional<std::string>& output) {
  const std::string remarks = api::ImportedJob{{.notes = result.notes}}.remarks();
  if (!output) return remarks + to_yaml(result.log->job.job);
  return remarks +
         printable(fmt::format(
             "Wrote {0}, a job for {1} that took {2} a step. `meshwright sim {0}` sets the prediction beside that.\n",
             *output, format_count(*result.ranks, "GPU"), format_seconds(*result.log->record.time_s)));
}

Outcome import_logs(const Arguments& arguments) {
  const Words words(arguments.words);
  if (arguments.has("--from")) return import_job(arguments, words);
  if (arguments.has("--env")) throw InputError("--env: is for the script that --from reads");
  auto request = request_from_options<api::ImportRequest>(arguments);
  request.files = words.files;
  request.changes = words.changes;
  Progress line;
  const api::ImportResult result = api::import_runs(request, terminal_context(line));
  if (result.trace) return {to_value(result), trace_answer(result)};
  if (result.log) return {to_value(result), log_answer(result, request.output)};
  std::vector<std::vector<std::string>> table = {
      {"run", "op", "ranks", "cluster", "sizes", "largest", "time", "busbw"}};
  for (const auto& [sweep, record] : result.runs) table.push_back(table_row(sweep, record));
  std::string text = format_table(table, "rlrlrrrr") + report::note_lines(result.notes);
  if (!result.run_ids.empty()) {
    text += fmt::format(
        "Next: `meshwright compare {0}` sets a run beside its prediction, and `meshwright calibrate {0} "
        "-o cluster.yaml` fits a cluster to it.\n",
        result.run_ids.front());
  }
  return {to_value(result), text};
}

const Registration kImport(
    {.name = "import",
     .position = 80,
     .summary = "Read profiler traces, training logs or nccl-tests output, or a framework's settings",
     .words = "FILE ... [key=value ...]",
     .options = {{"--from",
                  "megatron, torchtitan or deepspeed: the file is its script or configuration, "
                  "and further words are the script's arguments",
                  Option::Takes::kOne, "FRAMEWORK"},
                 {"--env", "With --from, variables that the script takes from its environment", Option::Takes::kMany,
                  "NAME=VALUE"},
                 {"--job", "The job that the traces are of", Option::Takes::kOne, "JOB"},
                 {"-o,--output", "Write the job of a training log, or of --from, to a file", Option::Takes::kOne,
                  "FILE"}},
     .examples = {"meshwright import traces/", "meshwright import train.log cluster=dgx-h100 -o job.yaml",
                  "meshwright import all_reduce.log",
                  "meshwright import table.txt op=all_gather ranks=16 cluster=aws-p5",
                  "meshwright import --from megatron pretrain.sh 70B gpus=256 -o job.yaml",
                  "meshwright import --from deepspeed ds_config.json model=llama-3-8b gpus=8"},
     .run = import_logs});

}  // namespace
}  // namespace meshwright::cli
