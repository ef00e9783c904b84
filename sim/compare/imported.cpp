#include "sim/compare/imported.h"

#include "model/base/units.h"
#include "sim/compare/diagnosis.h"
#include "sim/compare/mismatch.h"
#include "sim/kinds/kinds.h"
#include "sim/timeline/projection.h"

namespace meshwright {
namespace {

bool has_timeline(const LoadedRun& run) {
  return !run.imported.ranks.empty() || (run.plan && !run.trace.classes.empty());
}

std::optional<Cluster> cluster_of(const LoadedRun& run) {
  if (run.record.cluster.size() == 0) return std::nullopt;
  return read_cluster(Field(run.record.cluster, "cluster"), "none");
}

std::string title_of(const RunRecord& run) { return run.id != 0 ? fmt::format("run {}", run.id) : run.name; }

Walk walk_from_plan(const LoadedRun& first, const LoadedRun& second) {
  const bool planned_first = first.imported.ranks.empty();
  const LoadedRun &planned = planned_first ? first : second, &traced = planned_first ? second : first;
  const Timeline projected = timeline_of(*planned.plan, planned.trace);
  const Cluster cluster = cluster_of(planned).value_or(preset_cluster("local"));
  if (const std::string cause = find_mismatch(traced.imported, *planned.plan, cluster, projected); !cause.empty())
    throw InputError("{} cannot be of the job {}: {}", title_of(traced.record), planned.record.name, cause);
  return walk_between(planned_first ? projected : traced.imported, planned_first ? traced.imported : projected,
                      &*planned.plan, &cluster);
}

}  // namespace

bool is_imported_training(const RunRecord& run) { return run.mode == "imported" && kind_named(run.kind).trains; }

void compare_imported(const LoadedRun& first, const LoadedRun& second, Comparison& comparison) {
  if (!has_timeline(first) || !has_timeline(second)) {
    comparison.cause =
        totals_agree(comparison)
            ? "The two agree."
            : fmt::format("The step's time differs by {}. A log gives only that; a profiler trace shows why.",
                          format_change(comparison.first_s, comparison.second_s));
    return;
  }
  if (first.imported.ranks.empty() || second.imported.ranks.empty()) {
    comparison.walk = walk_from_plan(first, second);
  } else {
    const std::optional<Cluster> cluster = cluster_of(second);
    comparison.walk = walk_between(first.imported, second.imported, nullptr, cluster ? &*cluster : nullptr);
    if (first.imported.world != second.imported.world) {
      comparison.walk->notes.push_back(fmt::format("these are different jobs, of {} and of {}",
                                                   format_count(first.imported.world, "rank"), second.imported.world));
    }
  }
  const Walk& walk = *comparison.walk;
  std::tie(comparison.first_s, comparison.second_s) = std::tie(walk.first_s, walk.second_s);
  std::tie(comparison.cause, comparison.slow_rank, comparison.slow_host) =
      std::tie(walk.cause, walk.slow_rank, walk.slow_host);
}

}  // namespace meshwright
