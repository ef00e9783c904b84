#include "api/import.h"

#include <filesystem>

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

}  // namespace

ImportResult import_runs(const ImportRequest& request, const Context& context) {
  const Value given = with_absolute_paths(request.changes.alone());
  if (request.files.empty()) throw InputError("give the nccl-tests output to import: files, or - for standard input");
  ImportResult result;
  for (const std::string& path : request.files) {
    context.cancel.check();
    const MeasuredFile file = read_measured(path, given);
    result.notes.insert(result.notes.end(), file.notes.begin(), file.notes.end());
    for (const MeasuredSweep& sweep : file.sweeps) result.runs.push_back({sweep, imported_record(sweep, path)});
  }
  for (auto& [sweep, record] : result.runs) {
    record.id = request.storage.add(record).value_or(0);
    if (record.id != 0) result.run_ids.push_back(record.id);
    for (const Value& row : sweep.results.items()) result.results.push(row);
  }
  result.ranks = result.runs.front().sweep.listed_ranks;
  return result;
}

}  // namespace meshwright::api
