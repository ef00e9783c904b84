#include "model/training/process_groups.h"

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

class GroupMaker {
 public:
  GroupMaker(const Parallelism& parallel, Plan& plan) : ranks_(logical_ranks(parallel)), plan_(&plan) {}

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

  ProcessGroup process_group(const std::string& name, std::int64_t stride, std::int64_t size) {
    if (size == 1) return {};
    const auto [entry, fresh] = made_.try_emplace({name, stride, size});
    if (fresh) entry->second = plan_->add_group({name, lines(stride, size)});
    return {entry->second, static_cast<std::int32_t>(size)};
  }

  DataGroups data_groups(std::int64_t stride, std::int64_t size, const Parallelism& parallel) {
    // Hybrid sharding has as many replicas of the experts as of the other parameters, where it can.
    const std::int64_t replicas = parallel.shard > 0 ? std::int64_t{parallel.dp} * parallel.cp / parallel.shard : 1;
    const std::int64_t shards = parallel.zero == 0 ? 1 : size / std::gcd(std::max<std::int64_t>(replicas, 1), size);
    return {process_group("dp", stride, size), process_group("dp", stride, shards),
            process_group("dp", stride * shards, size / shards)};
  }

 private:
  std::vector<Rank> ranks_;
  Plan* plan_;
  std::map<std::tuple<std::string, std::int64_t, std::int64_t>, GroupId> made_;
};

}  // namespace

ProcessGroups make_process_groups(const TrainJob& job, std::int64_t domain_ranks, Plan& plan) {
  const Parallelism& parallel = job.parallel;
  const std::int64_t tp = parallel.tp, stage = parallel.stage_ranks();
  GroupMaker maker(parallel, plan);
  ProcessGroups process_groups;
  // Those that layers use are numbered first, so that a layer's code is the same at any dp and pp.
  process_groups.tensor = maker.process_group("tp", 1, tp);
  process_groups.context = maker.process_group("cp", tp, parallel.cp);
  for (const std::int32_t count : nn::head_sharers(*job.network, parallel.tp))
    process_groups.head_sharers[count] = maker.process_group("tp", 1, count);
  if (job.network->experts() > 0) {
    const std::int64_t etp = parallel.expert_tp();
    process_groups.expert_tensor = maker.process_group("tp", 1, etp);
    process_groups.expert = maker.process_group("ep", etp, parallel.ep);
    if (job.moe.dispatcher != MoeOptions::Dispatcher::kAllToAll) {
      const std::int64_t reach =
          job.moe.dispatcher == MoeOptions::Dispatcher::kDeepEp ? std::min(domain_ranks, kDeepEpPeers) : domain_ranks;
      const std::int64_t near = etp * parallel.ep <= reach
                                    ? parallel.ep
                                    : std::gcd<std::int64_t>(parallel.ep, std::max<std::int64_t>(1, reach / etp));
      process_groups.expert_near = maker.process_group("ep", etp, near);
      process_groups.expert_far = maker.process_group("ep", etp * near, parallel.ep / near);
    }
    process_groups.experts = maker.data_groups(etp * parallel.ep, stage / (etp * parallel.ep), parallel);
  }
  process_groups.dense = maker.data_groups(tp, stage / tp, parallel);
  process_groups.batch = maker.process_group("dp", tp * parallel.cp, parallel.dp);
  process_groups.pipeline = maker.process_group("pp", stage, parallel.pp);
  process_groups.pipelines = maker.lines(stage, parallel.pp);
  for (const DataGroups& data : {process_groups.dense, process_groups.experts}) {
    for (const ProcessGroup& process_group : {data.all, data.shards, data.replicas}) {
      if (process_group) plan.groups[process_group.group].network_slowdown = job.framework.data_network_slowdown;
    }
  }
  return process_groups;
}

ShiftId shift_along(const ProcessGroup& process_group, std::int64_t stride, Program& program) {
  return process_group ? program.add_shift({{{process_group.group, stride}}}) : kNone;
}

}  // namespace meshwright::training
