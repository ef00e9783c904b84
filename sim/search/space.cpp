#include "sim/search/space.h"

#include <algorithm>
#include <numeric>

#include "model/nn/degrees.h"
#include "sim/search/close_bound.h"
#include "sim/search/workers.h"

namespace meshwright::search {
namespace {

/// Context parallelism that the job leaves open keeps at least this many positions on a rank.
constexpr std::int64_t kFewestPositions = 512;
constexpr std::int64_t kMostLayouts = 5'000'000;

std::vector<std::int64_t> given_or(const std::vector<std::int64_t>& given, const std::vector<std::int64_t>& open) {
  return given.empty() ? open : given;
}

/// Replaces each mesh by one for each value of a degree.
template <typename Values>
void branch(std::vector<Parallelism>& meshes, std::int32_t Parallelism::*degree, const Values& values_for) {
  std::vector<Parallelism> branched;
  for (const Parallelism& mesh : meshes) {
    for (const std::int64_t value : values_for(mesh)) {
      if (std::ssize(branched) == kMostLayouts / 100) throw InputError("the job's lists make too many layouts");
      branched.emplace_back(mesh).*degree = static_cast<std::int32_t>(value);
    }
  }
  meshes = std::move(branched);
}

/// The degrees whose product is the number of GPUs.
std::vector<Parallelism> list_meshes(const Choices& choices) {
  const Network& network = *choices.base.network;
  const auto dividing = [&](const std::vector<std::int64_t>& given, std::int64_t most) {
    return [&choices, &given, most](const Parallelism& mesh) {
      std::vector<std::int64_t> values = divisors(choices.gpus / mesh.ranks());
      std::erase_if(values, [&](std::int64_t value) {
        return given.empty() ? value > most : std::find(given.begin(), given.end(), value) == given.end();
      });
      return values;
    };
  };
  const std::int64_t heads = nn::most_tensor_ranks(network);
  const std::int64_t rings = network.is_language_model() ? choices.base.batch.seq / kFewestPositions : 1;
  std::vector<Parallelism> meshes = {choices.base.parallel};
  branch(meshes, &Parallelism::tp, dividing(choices.tp, heads));
  branch(meshes, &Parallelism::cp, dividing(choices.cp, std::max<std::int64_t>(rings, 1)));
  branch(meshes, &Parallelism::pp, dividing(choices.pp, std::ssize(network.layers)));
  branch(meshes, &Parallelism::dp, [&](const Parallelism& mesh) {
    std::vector<std::int64_t> values = dividing(choices.dp, choices.gpus)(mesh);
    std::erase_if(values, [&](std::int64_t dp) { return dp * mesh.ranks() != choices.gpus; });
    return values;
  });
  const auto is_single = [](const Parallelism& mesh) { return mesh.pp == 1; };
  if (!choices.pipeline_key.empty() && !std::all_of(meshes.begin(), meshes.end(), is_single))
    std::erase_if(meshes, is_single);
  const std::int64_t experts = network.experts();
  branch(meshes, &Parallelism::ep, [&](const Parallelism& mesh) {
    return given_or(choices.ep, divisors(experts > 0 ? std::gcd(experts, mesh.stage_ranks()) : 1));
  });
  branch(meshes, &Parallelism::etp, [&](const Parallelism&) { return given_or(choices.etp, {0}); });
  branch(meshes, &Parallelism::shard, [&](const Parallelism&) { return given_or(choices.shard, {0}); });
  return meshes;
}

/// The meshes that are alike in the degrees that a layer sees.
std::vector<std::vector<std::size_t>> families_of(const std::vector<std::unique_ptr<MeshLayouts>>& meshes) {
  std::map<std::array<std::int32_t, 4>, std::size_t> numbers;
  std::vector<std::vector<std::size_t>> families;
  for (std::size_t i = 0; i < meshes.size(); ++i) {
    const Parallelism& degrees = meshes[i]->degrees();
    const auto [entry, fresh] = numbers.try_emplace({degrees.tp, degrees.cp, degrees.ep, degrees.etp}, families.size());
    if (fresh) families.emplace_back();
    families[entry->second].push_back(i);
  }
  return families;
}

}  // namespace

LayoutSpace::LayoutSpace(const Choices& choices, const Cluster& cluster, int threads, CancelToken cancel)
    : choices_(choices), cluster_(cluster), cancel_(cancel), cost_(cluster, cancel) {
  const Fabric must_carry_it(cluster, static_cast<Rank>(choices.gpus));
  for (const Parallelism& mesh : list_meshes(choices))
    meshes_.push_back(std::make_unique<MeshLayouts>(choices, mesh, cluster, cost_, outlines_));
  std::vector<std::vector<Candidate>> found(meshes_.size());
  std::atomic<std::int64_t> count = 0;
  const std::vector<std::vector<std::size_t>> families = families_of(meshes_);
  share_out(families.size(), threads, [&](std::size_t family) {
    LayerLibraries libraries;
    for (const std::size_t i : families[family]) {
      found[i] = meshes_[i]->list(libraries, room_bytes(), cancel);
      if ((count += std::ssize(found[i])) > kMostLayouts)
        throw InputError("the job leaves more than {} layouts open; give some of its keys", kMostLayouts);
    }
    return true;
  });
  candidates_.reserve(count);
  for (const std::vector<Candidate>& some : found) candidates_.insert(candidates_.end(), some.begin(), some.end());
  std::stable_sort(candidates_.begin(), candidates_.end(),
                   [](const Candidate& a, const Candidate& b) { return a.bound.time_s < b.bound.time_s; });
  obstacle_ = meshes_.empty() ? fmt::format("no dp x tp x pp x cp that the job allows makes {}", choices.gpus)
                              : meshes_.front()->obstacle();
}

std::vector<std::string> LayoutSpace::refused_keys(const Candidate& candidate) const {
  const TrainJob job = job_of(candidate);
  const Supports& supports = choices_.supports;
  std::vector<std::string> keys;
  for (const auto& key : {supports.refused_degree(job), supports.refused_sharding(job.parallel),
                          supports.refused_stages(job, candidate.pipeline->outline.name, candidate.pipeline->chunks)}) {
    if (key) keys.push_back(*key);
  }
  if (!supports.allows(job.recompute)) keys.emplace_back("recompute");
  if (!candidate.pipeline->supported) keys.emplace_back("pipeline.schedule");
  return keys;
}

TrainJob LayoutSpace::job_of(const Candidate& candidate) const {
  TrainJob job = choices_.base;
  candidate.apply_to(job);
  return job;
}

Bound LayoutSpace::close_bound_of(const Candidate& candidate) const {
  const Bound bound = close_bound(candidate.mesh->step_context_for(job_of(candidate)), candidate.mesh->lower_bounds(),
                                  cost_, room_bytes(), cancel_);
  return {std::max(bound.time_s, candidate.bound.time_s), std::max(bound.peak_bytes, candidate.bound.peak_bytes)};
}

std::int64_t LayoutSpace::past_limits() const {
  std::int64_t count = 0;
  for (const auto& mesh : meshes_) count += mesh->past_limits();
  return count;
}

double LayoutSpace::room_bytes() const {
  const std::int64_t context = cluster_.shared_cores > 0 ? 0 : choices_.base.framework.context_bytes;
  return static_cast<double>(cluster_.device.memory_bytes - context - choices_.headroom.bytes) /
         (1 + choices_.headroom.share);
}

}  // namespace meshwright::search
