#include "model/training/teams.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <tuple>

#include "model/nn/degrees.h"

namespace meshwright::training {
namespace {

/// The most GPUs that DeepEP joins over NVLink.
constexpr std::int64_t kDeepEpPeers = 8;

/// All ranks, counted with tp innermost, then cp, dp and pp, wherever the job's order puts them.
std::vector<Rank> logical_ranks(const Parallelism& parallel) {
  const std::array<Rank, 4> sizes = {parallel.tp, parallel.cp, parallel.dp, parallel.pp};
  std::array<Rank, 4> strides{};
  Rank stride = 1;
  for (const Axis axis : parallel.order) {
    strides[static_cast<int>(axis)] = stride;
    stride *= sizes[static_cast<int>(axis)];
  }
  std::vector<Rank> ranks = {0};
  ranks.reserve(parallel.ranks());
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    const std::size_t inner = ranks.size();
    for (Rank step = 1; step < sizes[axis]; ++step) {
      for (std::size_t i = 0; i < inner; ++i) ranks.push_back(ranks[i] + step * strides[axis]);
    }
  }
  return ranks;
}

class TeamMaker {
 public:
  TeamMaker(const Parallelism& parallel, Plan& plan) : ranks_(logical_ranks(parallel)), plan_(&plan) {}

  std::vector<std::vector<Rank>> lines(std::int64_t stride, std::int64_t size) const {
    std::vector<std::vector<Rank>> found;
    for (std::int64_t outer = 0; outer < std::ssize(ranks_); outer += stride * size) {
      for (std::int64_t first = outer; first < outer + stride; ++first) {
        std::vector<Rank>& line = found.emplace_back(size);
        for (std::int64_t i = 0; i < size; ++i) line[i] = ranks_[first + i * stride];
      }
    }
    return found;
  }

  Team team(const std::string& name, std::int64_t stride, std::int64_t size) {
    if (size == 1) return {};
    const auto [entry, fresh] = made_.try_emplace({name, stride, size});
    if (fresh) entry->second = plan_->add_group({name, lines(stride, size)});
    return {entry->second, static_cast<std::int32_t>(size)};
  }

  DataTeams data_teams(std::int64_t stride, std::int64_t size, const Parallelism& parallel) {
    // Hybrid sharding has as many replicas of the experts as of the other parameters, where it can.
    const std::int64_t replicas = parallel.shard > 0 ? std::int64_t{parallel.dp} * parallel.cp / parallel.shard : 1;
    const std::int64_t shards = parallel.zero == 0 ? 1 : size / std::gcd(std::max<std::int64_t>(replicas, 1), size);
    return {team("dp", stride, size), team("dp", stride, shards), team("dp", stride * shards, size / shards)};
  }

 private:
  std::vector<Rank> ranks_;
  Plan* plan_;
  std::map<std::tuple<std::string, std::int64_t, std::int64_t>, GroupId> made_;
};

}  // namespace

Teams make_teams(const TrainJob& job, std::int64_t domain_ranks, Plan& plan) {
  const Parallelism& parallel = job.parallel;
  const std::int64_t tp = parallel.tp, stage = parallel.stage_ranks();
  TeamMaker maker(parallel, plan);
  Teams teams;
  teams.tensor = maker.team("tp", 1, tp);
  teams.context = maker.team("cp", tp, parallel.cp);
  teams.dense = maker.data_teams(tp, stage / tp, parallel);
  teams.batch = maker.team("dp", tp * parallel.cp, parallel.dp);
  teams.pipeline = maker.team("pp", stage, parallel.pp);
  teams.pipelines = maker.lines(stage, parallel.pp);
  for (const std::int32_t count : nn::head_sharers(*job.network, parallel.tp))
    teams.head_sharers[count] = maker.team("tp", 1, count);
  if (job.network->experts() > 0) {
    const std::int64_t etp = parallel.expert_tp();
    teams.expert_tensor = maker.team("tp", 1, etp);
    teams.expert = maker.team("ep", etp, parallel.ep);
    if (job.moe.dispatcher != MoeOptions::Dispatcher::kAllToAll) {
      const std::int64_t reach =
          job.moe.dispatcher == MoeOptions::Dispatcher::kDeepEp ? std::min(domain_ranks, kDeepEpPeers) : domain_ranks;
      const std::int64_t near = etp * parallel.ep <= reach
                                    ? parallel.ep
                                    : std::gcd<std::int64_t>(parallel.ep, std::max<std::int64_t>(1, reach / etp));
      teams.expert_near = maker.team("ep", etp, near);
      teams.expert_far = maker.team("ep", etp * near, parallel.ep / near);
    }
    teams.experts = maker.data_teams(etp * parallel.ep, stage / (etp * parallel.ep), parallel);
  }
  for (const DataTeams& data : {teams.dense, teams.experts}) {
    for (const Team& team : {data.all, data.shards, data.replicas}) {
      if (team) plan.groups[team.group].network_slowdown = job.framework.data_network_slowdown;
    }
  }
  return teams;
}

ShiftId shift_along(const Team& team, std::int64_t stride, Program& program) {
  return team ? program.add_shift({{{team.group, stride}}}) : kNone;
}

}  // namespace meshwright::training
