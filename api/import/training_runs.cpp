#include "api/import/training_runs.h"

#include <filesystem>

#include "model/base/document.h"
#include "model/base/statistics.h"
#include "model/base/units.h"
#include "model/cluster/description.h"
#include "model/job/job.h"
#include "model/plan/serialize.h"
#include "model/training/job/measured.h"
#include "sim/compare/mismatch.h"
#include "sim/timeline/projection.h"

namespace meshwright::api {
namespace {

std::string name_of_file(const std::string& path) {
  if (path == "-") return "log";
  std::filesystem::path whole = std::filesystem::absolute(path).lexically_normal();
  if (!whole.has_filename()) whole = whole.parent_path();
  std::string name = whole.filename().string();
  for (const std::string_view ending : {".gz", ".json", ".pt.trace", ".log", ".txt", ".out"}) {
    if (name.size() > ending.size() && name.ends_with(ending)) name.resize(name.size() - ending.size());
  }
  return name;
}

std::optional<Cluster> cluster_of_trace(const Timeline& timeline, Value& keys, std::vector<std::string>& notes) {
  Field(keys).allow_only({"name", "cluster", "ranks_per_node"});
  const std::string& device = timeline.ranks.front().device;
  const std::optional<std::string> preset = preset_with_device(device);
  if (!keys.contains("cluster")) {
    if (timeline.world > 1 && timeline.origin == Timeline::Origin::kGpuTrace) {
      notes.push_back(
          preset ? fmt::format("expected bandwidths are those of {}, by its GPU; cluster=... sets another", *preset)
                 : fmt::format("{}; give cluster=... to see the bandwidth that it should give",
                               device.empty() ? "the trace names no GPU" : "no preset has the " + device));
    }
    if (!preset) return std::nullopt;
    keys.set("cluster", *preset);
  } else if (preset && keys["cluster"].is_map() && !keys["cluster"].contains("preset")) {
    set_dotted_key(keys, "cluster.preset", *preset);
  }
  return cluster_of_job(keys, false);
}

void note_unknowns(const TraceReport& report, std::vector<std::string>& notes) {
  const auto& all = report.collectives;
  if (std::ranges::any_of(all, [](const CollectiveSpeed& speed) { return speed.bytes && !speed.ranks; }))
    notes.emplace_back("where the trace names no process group, a collective is taken to be among all ranks");
  if (!all.empty() && std::ranges::none_of(all, [](const CollectiveSpeed& speed) { return speed.bytes.has_value(); }))
    notes.emplace_back("the trace gives no collective's size; profile with record_shapes=True to see bandwidths");
}

}  // namespace

ProfilerTraces read_traces(const std::vector<std::string>& paths, const Context& context) {
  return read_profiler_traces(paths, context.cancel,
                              [&](std::string_view status) { context.progress({std::string(status)}); });
}

ImportedTrace import_trace(ProfilerTraces traces, const std::string& path, const std::optional<std::string>& job,
                           const Changes& changes, const Context& context) {
  const Timeline& timeline = traces.timeline;
  ImportedTrace result{
      .record = {.mode = "imported", .kind = "train", .ranks = timeline.world, .backend = "pytorch-profiler"},
      .notes = traces.notes};
  RunRecord& record = result.record;
  std::optional<Cluster> cluster;
  if (job) {
    const PlannedJob planned = plan_input(JobSource{job, changes}.read(context), false, context.cancel);
    const Timeline predicted =
        timeline_of(planned.plan, simulate(planned.plan, planned.cluster, {.cancel = context.cancel}).trace);
    if (const std::string cause = find_mismatch(timeline, planned.plan, planned.cluster, predicted); !cause.empty())
      throw InputError("{} cannot be of the job {}: {}", path, planned.name, cause);
    std::tie(record.name, record.plan_hash, cluster) = std::tie(planned.name, planned.hash, planned.cluster);
    record.job = with_absolute_paths(planned.plan.job);
  } else {
    record.job = Value::map();
    record.job.merge(with_absolute_paths(changes.alone()));
    cluster = cluster_of_trace(timeline, record.job, result.notes);
    record.name = Field(record.job)["name"].text_or(name_of_file(path));
  }
  result.report = report_on(traces, cluster ? &*cluster : nullptr);
  note_unknowns(result.report, result.notes);
  record.cluster_name = cluster ? cluster->name : result.report.device.empty() ? "unknown GPUs" : result.report.device;
  record.cluster = cluster ? cluster->description : Value::map();
  record.time_s = result.report.time_s;
  record.summary = to_value(result.report);
  record.summary.set("notes", Value::list(result.notes));
  result.timeline = std::make_shared<const Timeline>(std::move(traces.timeline));
  return result;
}

ImportedLog import_log(std::string_view text, const std::string& path, const Changes& changes, const Context& context) {
  const Source source = source_of_file(path);
  TrainingLog log = read_training_log(text, source, changes.alone());
  ImportedLog result{.framework = log.framework, .job = {std::move(log.imported)}, .step_times_s = log.step_times_s};
  Planned settled = result.job.settle(changes, source, context);
  const PlannedJob planned = named(std::move(settled), Field(result.job.job)["name"].text_or(name_of_file(path)));
  const MeasuredStep measured = read_measured_step(Field(result.job.job)["measured"]);
  RunRecord& record = result.record = record_of(planned);
  record.mode = "imported";
  record.backend = log.framework;
  record.time_s = measured.time_s.value_or(median(log.step_times_s));
  record.summary = Value::map({{"time_s", *record.time_s}, {"step_times_s", Value::list(log.step_times_s)}});
  if (measured.peak_bytes) record.summary.set("peak_bytes", *measured.peak_bytes);
  return result;
}

}  // namespace meshwright::api
