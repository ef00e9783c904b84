#include "api/runs.h"

#include <filesystem>

#include "model/base/files.h"
#include "model/base/text.h"
#include "sim/store/export.h"

namespace meshwright::api {
namespace {

RunFilter filter_of(const RunsRequest& request) {
  const std::vector<std::string> modes{"simulated", "executed", "imported", "suite"};
  return {.label = request.storage.label.value_or(""),
          .name = request.name,
          .kind = lower(request.kind),
          .mode = request.mode ? modes[option_choice("--mode", *request.mode, modes)] : "",
          .limit = request.limit};
}

}  // namespace

RunList list_runs(const RunsRequest& request, const Context& /*context*/) {
  const RunFilter filter = filter_of(request);
  return {request.storage.read().list(filter)};
}

StoredRun show_run(const StoredRunRequest& request, const Context& context) {
  return {find_run(request.storage.read(), request.run, context)};
}

DeletedRuns delete_runs(const DeleteRunsRequest& request, const Context& /*context*/) {
  for (const RunId id : request.ids) request.storage.read().get(id);
  request.storage.write().remove(request.ids);
  return {request.ids};
}

ExportedRuns export_runs(const ExportRunsRequest& request, const Context& context) {
  if (request.output.empty()) refuse_option("--output", "missing; give a .csv or .json file");
  const std::string ending = lower(std::filesystem::path(request.output).extension().string());
  if (ending != ".csv" && ending != ".json") refuse_option("--output", "the name must end in .csv or .json");
  RunFilter filter = filter_of(request.runs);
  filter.documents = true;
  const std::vector<RunRecord> runs = request.runs.storage.read().list(filter);
  for (const RunRecord& run : runs) {
    if (!run.damage.empty()) context.warn("warning: " + run.damage);
  }
  write_file(request.output, ending == ".csv" ? runs_to_csv(runs) : runs_to_json(runs));
  return {std::ssize(runs), request.output};
}

MergedRuns merge_runs(const MergeRunsRequest& request, const Context& /*context*/) {
  Store store = request.storage.write();
  MergedRuns result;
  for (const std::string& path : request.files) result.added += store.merge(path);
  return result;
}

}  // namespace meshwright::api
