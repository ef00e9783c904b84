#include "api/calibrate/evidence.h"

#include <filesystem>

#include "model/base/document.h"
#include "model/cluster/description.h"
#include "model/job/job.h"
#include "sim/store/run_summary.h"
#include "sim/store/store.h"

namespace meshwright::api {
namespace {

void add_stored_run(const Store& store, const RunRecord& run, const Value& given, Evidence& evidence) {
  const RunSummary summary = read_summary(run);
  const bool computed = summary.compute == "real";
  if ((summary.results.empty() && !computed) || run.mode == "simulated" || !run.failure.empty()) {
    throw InputError("run {} measured neither a collective nor real kernels: it is a {} {} run", run.id,
                     run.failure.empty() ? run.mode : "failed", run.kind);
  }
  const std::string origin = fmt::format("run {}", run.id);
  Value job = run.job;
  if (!job["cluster"].is_text() && !job["cluster"].contains("preset") && run.mode == "executed")
    set_dotted_key(job, "cluster.preset", "local");
  apply_given(job, given);
  if (!computed) return evidence.sweeps.push_back({origin, job, summary.results});
  std::optional<Plan> plan = store.plan(run.id);
  if (!plan) throw InputError("{} was stored without its plan", origin);
  evidence.runs.push_back(
      {origin, job, read_cluster(Field(run.cluster, "cluster"), "none"), std::move(*plan), store.trace(run.id)});
}

KernelFile read_kernel_file(const std::string& path, const Value& given) {
  const Value document = load_document(path);
  LibraryKernelTimes times = read_library_kernels(Field(document));
  const std::optional<std::string> preset = times.device == "cpu" ? "local" : preset_with_device(times.device);
  if (!preset && !given["cluster"].is_text() && !given["cluster"].contains("preset"))
    Field(document)["device"].fail("no preset has the {}; say which cluster to start from with cluster=...",
                                   times.device);
  Value job = Value::map({{"cluster", Value::map({{"preset", preset.value_or("")}})}});
  apply_given(job, given);
  return {path, job, std::move(times.kernels)};
}

}  // namespace

Evidence read_evidence(const CalibrateRequest& request, const Value& given, const Context& context) {
  Evidence all;
  for (const std::string& source : request.sources) {
    std::error_code ignored;
    if (source != "-" && source.find_first_of("./") == std::string::npos && !std::filesystem::exists(source, ignored)) {
      const Store store = request.storage.read();
      add_stored_run(store, find_run(store, source, context), given, all);
      continue;
    }
    if (std::filesystem::is_regular_file(source, ignored) && holds_library_kernels(source)) {
      all.kernel_files.push_back(read_kernel_file(source, given));
      continue;
    }
    const MeasuredFile file = read_measured(source, given);
    all.sweeps.insert(all.sweeps.end(), file.sweeps.begin(), file.sweeps.end());
    all.notes.insert(all.notes.end(), file.notes.begin(), file.notes.end());
  }
  return all;
}

Cluster starting_cluster(const Evidence& evidence) {
  std::vector<std::pair<std::string, Cluster>> all;
  const auto add = [&](const auto& source) {
    all.emplace_back(source.origin, read_cluster(Field(source.job)["cluster"], "dgx-h100"));
  };
  for (const MeasuredSweep& sweep : evidence.sweeps) add(sweep);
  for (const KernelRun& run : evidence.runs) add(run);
  for (const KernelFile& file : evidence.kernel_files) add(file);
  const auto& [first_origin, start] = all.front();
  for (const auto& [origin, own] : all) {
    if (own.description == start.description) continue;
    throw InputError("{} is from {}, but {} is from {}; say which to start from with cluster=...", first_origin,
                     start.name, origin, own.name);
  }
  return start;
}

}  // namespace meshwright::api
