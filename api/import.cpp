#include "api/import.h"

#include <algorithm>
#include <filesystem>

#include "api/output_file.h"
#include "model/base/document.h"
#include "model/job/job.h"
#include "sim/network/fabric.h"

namespace meshwright::api {
namespace {

// Like a sweep that we ran, its time is that of all its sizes in turn.
RunRecord imported_record(const MeasuredSweep& sweep, const std::string& path) {
  const Cluster cluster = cluster_of_job(sweep.job, false);
  const auto ranks = static_cast<Rank>(Field(sweep.job)["ranks"].integer_or(0));
  if (ranks > 0) const Fabric must_carry_it(cluster, ranks);
  const std::string stem = path == "-" ? "log" : std::filesystem::path(path).stem().string();
  double seconds = 0;
  for (const CollectiveResult& result : sweep.results) seconds += result.time_s;
  return {.mode = "imported",
          .name = sweep.job.contains("op") ? fmt::format("{} {}", stem, sweep.job["op"].text()) : stem,
          .kind = "collective",
          .ranks = ranks,
          .cluster_name = cluster.name,
          .backend = "nccl-tests",
          .time_s = seconds,
          .job = sweep.job,
          .cluster = cluster.description,
          .summary =
              Value::map({{"time_s", seconds}, {"origin", sweep.origin}, {"results", record::write(sweep.results)}})};
}

void refuse_unused(const ImportRequest& request, bool traces, bool log) {
  if (request.job && !traces) refuse_option("--job", "says which job profiler traces are of, and these files are none");
  if (request.output && !log)
    refuse_option("--output",
                  "writes the job of a training log, or the one that --from makes; these files go to the store");
}

ImportResult store_trace(ProfilerTraces traces, const ImportRequest& request, const Context& context) {
  ImportResult result{
      .trace = import_trace(std::move(traces), request.files.front(), request.job, request.changes, context)};
  result.ranks = result.trace->record.ranks;
  result.notes = result.trace->notes;
  if (const auto id = request.storage.add(result.trace->record, nullptr, nullptr, result.trace->timeline.get()))
    result.run_ids = {*id};
  return result;
}

ImportResult store_log(const std::string& text, const ImportRequest& request, const Context& context) {
  refuse_unused(request, false, true);
  require_output_file("--output", request.output, request.storage, request.files);
  ImportResult result{.log = import_log(text, request.files.front(), request.changes, context)};
  ImportedJob job = result.log->job;
  // A Megatron log prints hundreds of arguments that were never given.
  if (result.log->framework == "megatron" && !job.not_modelled.empty()) {
    job.notes.push_back(
        fmt::format("The job has no place for {} of the printed arguments, defaults included; --json lists them.",
                    std::exchange(job.not_modelled, {}).size()));
  }
  result.ranks = job.ranks;
  result.notes = job.notes;
  if (request.output) write_job_file(*request.output, job.job, job.remarks());
  if (const auto id = request.storage.add(result.log->record)) result.run_ids = {*id};
  return result;
}

}  // namespace

ImportResult import_runs(const ImportRequest& request, const Context& context) {
  const std::vector<std::string>& files = request.files;
  if (files.empty())
    throw InputError(
        "give the profiler traces, training log or nccl-tests output to import: files, or - for standard input");
  if (std::ranges::any_of(files, names_profiler_trace)) {
    refuse_unused(request, true, false);
    request.storage.require_writable();
    return store_trace(read_traces(files, context), request, context);
  }
  // Megatron spreads one job's log over its ranks' files, of which most say nothing.
  std::vector<std::string> texts;
  for (const std::string& path : files) {
    context.cancel.check();
    texts.push_back(read_log(path));
  }
  if (files.size() == 1 && starts_as_profiler_trace(texts.front())) {
    refuse_unused(request, true, false);
    return store_trace(parse_profiler_trace(texts.front(), source_of_file(files.front()).name), request, context);
  }
  if (std::ranges::any_of(texts, looks_like_training_log)) {
    for (std::size_t i = 1; i < texts.size(); ++i) texts.front() += "\n" + std::exchange(texts[i], {});
    return store_log(texts.front(), request, context);
  }
  if (request.output)
    throw InputError(
        "{}: this is no Megatron or torchtitan training log, so --output has no job to write; for a script, give "
        "--from",
        files.front());
  refuse_unused(request, false, false);
  const Value given = with_absolute_paths(request.changes.alone());
  ImportResult result;
  result.results.emplace();
  for (std::size_t i = 0; i < files.size(); ++i) {
    const std::string& path = files[i];
    const MeasuredFile file = parse_measured(texts[i], path, given);
    result.notes.insert(result.notes.end(), file.notes.begin(), file.notes.end());
    for (const MeasuredSweep& sweep : file.sweeps) result.runs.push_back({sweep, imported_record(sweep, path)});
  }
  for (auto& [sweep, record] : result.runs) {
    record.id = request.storage.add(record).value_or(0);
    if (record.id != 0) result.run_ids.push_back(record.id);
    result.results->insert(result.results->end(), sweep.results.begin(), sweep.results.end());
  }
  result.ranks = result.runs.front().sweep.listed_ranks;
  return result;
}

}  // namespace meshwright::api
