#include <algorithm>
#include <filesystem>

#include "cli/import_job.h"
#include "cli/job_input.h"
#include "cli/measured_input.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/collective/measured.h"
#include "sim/network/fabric.h"

namespace meshwright::cli {
namespace {

const Value& largest_result(const MeasuredSweep& sweep) {
  const auto by_size = [](const Value& a, const Value& b) { return a["bytes"].integer() < b["bytes"].integer(); };
  return *std::max_element(sweep.results.items().begin(), sweep.results.items().end(), by_size);
}

// Like a sweep that we ran, its time is that of all its sizes in turn.
RunRecord imported_record(const MeasuredSweep& sweep, const std::string& path) {
  const Cluster cluster = cluster_of_job(sweep.job, false);
  const auto ranks = static_cast<Rank>(Field(sweep.job)["ranks"].integer_or(0));
  if (ranks > 0) const Fabric must_carry_it(cluster, ranks);
  const std::string stem = path == "-" ? "log" : std::filesystem::path(path).stem().string();
  double seconds = 0;
  for (const Value& result : sweep.results.items()) seconds += result["time_s"].number();
  return {.mode = "imported",
          .name = sweep.job.contains("op") ? fmt::format("{} {}", stem, sweep.job["op"].text()) : stem,
          .kind = "collective",
          .ranks = ranks,
          .cluster_name = cluster.name,
          .backend = "nccl-tests",
          .time_s = seconds,
          .job = sweep.job,
          .cluster = cluster.description,
          .summary = Value::map({{"time_s", seconds}, {"origin", sweep.origin}, {"results", sweep.results}})};
}

std::vector<std::string> table_row(const MeasuredSweep& sweep, const RunRecord& record, std::optional<RunId> id) {
  const Value& largest = largest_result(sweep);
  return {id ? std::to_string(*id) : "",
          printable(Field(sweep.job)["op"].text_or("unknown")),
          record.ranks > 0 ? format_count(record.ranks) : "unknown",
          printable(record.cluster_name),
          std::to_string(sweep.results.size()),
          format_bytes(largest["bytes"].integer()),
          format_seconds(largest["time_s"].number()),
          largest["busbw"].is_null() ? "" : format_bytes_per_second(largest["busbw"].number())};
}

Outcome import_logs(const Arguments& arguments) {
  if (arguments.has("--from")) return import_job(arguments);
  if (arguments.has("--output")) throw InputError("--output: writes the job that --from makes; logs go to the store");
  const MeasuredInput input = read_measured_input(arguments);
  if (input.sources.empty()) throw InputError("give the nccl-tests output to import: files, or - for standard input");
  // Every file is read before any run is stored, so that a bad one leaves the store as it was.
  std::vector<std::pair<MeasuredSweep, RunRecord>> runs;
  std::vector<std::string> notes;
  for (const std::string& path : input.sources) {
    const MeasuredFile file = read_measured(path, input.given);
    notes.insert(notes.end(), file.notes.begin(), file.notes.end());
    for (const MeasuredSweep& sweep : file.sweeps) runs.emplace_back(sweep, imported_record(sweep, path));
  }
  Value results = Value::list();
  Value ids = Value::list();
  std::vector<std::vector<std::string>> table = {
      {"run", "op", "ranks", "cluster", "sizes", "largest", "time", "busbw"}};
  for (const auto& [sweep, record] : runs) {
    const std::optional<RunId> id = store_run(arguments, record);
    if (id) ids.push(*id);
    for (const Value& result : sweep.results.items()) results.push(result);
    table.push_back(table_row(sweep, record, id));
  }
  std::string text = format_table(table, "rlrlrrrr") + notes_text(notes);
  if (ids.size() > 0) {
    text += fmt::format(
        "Next: `meshwright compare {0}` sets a run beside its prediction, and `meshwright calibrate {0} "
        "-o cluster.yaml` fits a cluster to it.\n",
        ids.items()[0].integer());
  }
  const auto ranks = runs.front().first.listed_ranks;
  return {Value::map({{"ranks", ranks ? Value(*ranks) : Value()},
                      {"results", results},
                      {"run_ids", ids},
                      {"notes", Value::list(notes)}}),
          text};
}

const Registration kImport({.name = "import",
                            .position = 80,
                            .summary = "Store nccl-tests output as runs, or make a job of a framework's settings",
                            .words = "FILE ... [key=value ...]",
                            .options = {{"--from", "The file is a megatron command line or a torchtitan configuration",
                                         Option::Takes::kOne, "FRAMEWORK"},
                                        {"-o,--output", "With --from, write the job to a file", Option::Takes::kOne,
                                         "FILE"}},
                            .examples = {"meshwright import all_reduce.log",
                                         "meshwright import table.txt op=all_gather ranks=16 cluster=aws-p5",
                                         "meshwright import --from megatron pretrain.sh gpus=256 -o job.yaml"},
                            .run = import_logs});

}  // namespace
}  // namespace meshwright::cli
