#include "model/weights/load_job.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <numeric>

#include "model/base/text.h"
#include "model/base/units.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/load/planner.h"
#include "model/checkpoint/scales.h"
#include "model/mesh/read_layout.h"
#include "model/weights/model_selection.h"

namespace meshwright {
namespace {

constexpr std::int64_t kLeastMaxScratch = 4 << 10;

/// An entry of `visible`.
struct Sight {
  std::vector<Rank> ranks;
  std::vector<std::string> patterns;
};

std::vector<Sight> read_sights(const Field& visible) {
  std::vector<Sight> sights;
  if (!visible) return sights;
  for (const Field& entry : visible.entries()) {
    const auto ranks = parse_ranks(visible.value().keys()[sights.size()]);
    if (!ranks) entry.fail("the key must be ranks, such as 3, 0-7 or \"0-3,8\"");
    Sight& sight = sights.emplace_back(Sight{*ranks});
    for (const Field& pattern : entry.items()) sight.patterns.push_back(pattern.text());
  }
  return sights;
}

std::vector<Rank> ranks_seeing(const std::string& file, const std::vector<Sight>& sights, const Folder& folder,
                               Rank ranks) {
  std::vector<Rank> told;
  for (const Sight& sight : sights) {
    const auto matches = [&](const std::string& pattern) { return glob_matches(pattern, file); };
    if (std::any_of(sight.patterns.begin(), sight.patterns.end(), matches))
      told.insert(told.end(), sight.ranks.begin(), sight.ranks.end());
  }
  if (sights.empty()) {
    told.resize(ranks);
    std::iota(told.begin(), told.end(), 0);
  }
  std::sort(told.begin(), told.end());
  told.erase(std::unique(told.begin(), told.end()), told.end());
  std::erase_if(told, [&](Rank rank) { return !folder.is_seen_by(rank, file); });
  return told;
}

void read_audiences(const Field& visible, const Folder& folder, LoadJob& load) {
  const std::vector<Sight> sights = read_sights(visible);
  load.ranks = std::max(load.dst.ranks(), folder.ranks());
  for (const Sight& sight : sights) {
    for (const Rank rank : sight.ranks) load.ranks = std::max(load.ranks, rank + 1);
  }
  std::map<std::vector<Rank>, std::size_t> known;
  for (const CheckpointFile& file : load.checkpoint.files) {
    const auto [entry, fresh] = known.try_emplace(ranks_seeing(file.name, sights, folder, load.ranks), known.size());
    if (fresh) load.audiences.push_back(entry->first);
    load.audience_of_file.push_back(entry->second);
  }
  for (const std::size_t source : load.sources) {
    const StoredTensor& tensor = load.checkpoint.tensors[source];
    for (const Chunk& chunk : tensor.chunks) {
      if (!load.audiences[load.audience_of_file[chunk.file]].empty()) continue;
      visible.fail("no rank can see {}, which holds part of {}", load.checkpoint.files[chunk.file].name, tensor.name);
    }
  }
}

void read_tensors(const Field& job, const PlanContext& context, LoadJob& load) {
  const WeightSelection selection = select_weights(job, load.checkpoint, &context);
  for (const WantedTensor& wanted : selection.tensors) {
    const bool widened = wanted.dtype != wanted.source->dtype && is_scaled(*wanted.source);
    if (!widened && wanted.form == WantedTensor::Form::kCast) continue;
    job["dtype"].fail("a load cannot {} of {}; `checkpoint convert` with this dtype does",
                      widened ? "multiply in the scales" : "compute the scales", wanted.name);
  }
  if (selection.model_layout) load.dst = *selection.model_layout;
  for (const WantedTensor& wanted : selection.tensors) {
    load.tensors.push_back({wanted.name, wanted.source->shape, load.checkpoint.path});
    load.sources.push_back(wanted.source - load.checkpoint.tensors.data());
    if (selection.model_layout) continue;
    if (!wanted.layout) {
      job["dst"].fail("missing for {}; give a layout such as {{mesh: 4, placements: [S0]}} or {{like: saved, mesh: 4}}",
                      wanted.name);
    }
    if (std::ssize(load.dst.locals) + std::ssize(wanted.layout->mesh.ranks) > kMostShards) {
      job["dst"].fail("it has more than {} shards", format_count(kMostShards));
    }
    load.dst.add(wanted.name, wanted.source->shape, wanted.dtype, *wanted.layout);
  }
  for (const auto& [name, item] : selection.items) load.items.push_back({name, item->name});
  load.missing = selection.missing;
  load.unused = selection.unused;
}

/// Indexes `gathered` if that is not null, and else the checkpoint on this machine.
LoadJob read_load_job(const Field& job, const PlanContext& context, Folder* gathered) {
  std::vector<std::string> keys = selection_keys();
  keys.insert(keys.end(), {"checkpoint", "visible", "offload", "max_scratch", "ranks_per_node"});
  job.allow_only(with_common_keys(keys));
  std::error_code ignored;
  if (gathered == nullptr && !std::filesystem::exists(job["checkpoint"].path(), ignored))
    job["checkpoint"].fail("there is no file or folder {}", job["checkpoint"].path());
  std::optional<LocalFolder> local;
  Folder& folder = gathered != nullptr ? *gathered : local.emplace(job["checkpoint"].path());

  LoadJob load{.checkpoint = survey_checkpoint(folder), .offload = job["offload"].flag_or(false)};
  if (const Field limit = job["max_scratch"]) {
    load.max_scratch = limit.bytes();
    if (limit.bytes() < kLeastMaxScratch) limit.fail("a load needs at least 4KiB");
  }
  read_tensors(job, context, load);
  read_audiences(job["visible"], folder, load);
  return load;
}

}  // namespace

Plan plan_load(const Field& job, const PlanContext& context) {
  return plan_reads(read_load_job(job, context, nullptr), context);
}

Plan plan_load_from(Folder& folder, const Field& job, const PlanContext& context) {
  Plan plan = plan_reads(read_load_job(job, context, &folder), context);
  plan.kind = "load";
  plan.job = with_absolute_paths(job.value());
  return plan;
}

}  // namespace meshwright
