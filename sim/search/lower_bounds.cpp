#include "sim/search/lower_bounds.h"

#include <algorithm>
#include <limits>
#include <set>

#include "model/plan/kernel_space.h"
#include "sim/cost/kernel_cost.h"
#include "sim/cost/plan_kernels.h"

namespace meshwright::search {
namespace {

constexpr double kEndless = std::numeric_limits<double>::infinity();

Space space_of(const Address& address, const Program* program) {
  return program != nullptr ? program->buffers[address.buffer].space : Space::kDevice;
}

}  // namespace

LowerBounds::LowerBounds(const Cluster& cluster, const training::StepContext& step_context, const Plan& plan)
    : cluster_(cluster),
      fabric_(cluster, static_cast<Rank>(step_context.job.parallel.ranks()), step_context.overheads.segment_nodes),
      pipeline_(step_context.process_groups.pipelines.front()),
      slowdown_(kEndless),
      launch_s_(step_context.framework().runtime.launch_s > 0 ? step_context.framework().runtime.launch_s
                                                              : cluster.device.launch_s) {
  overheads_.program_of_rank.resize(
      std::min<std::int64_t>(step_context.job.parallel.ranks(), cluster.devices_per_node));
  overheads_.runtime.kernel_slowdown =
      step_context.framework().runtime.kernel_slowdown * step_context.overheads.kernel_slowdown;
  for (const Rank rank : pipeline_) slowdown_ = std::min(slowdown_, fabric_.slowdown(rank));
  // The pipeline's ranks come first in their lists, which differ only by where they start.
  const std::set<Rank> firsts(pipeline_.begin(), pipeline_.end());
  const auto domain = static_cast<int>(step_context.overheads.domain_ranks);
  for (const Group& group : plan.groups) {
    std::vector<std::vector<Rank>>& kept = lists_.emplace_back();
    std::set<int> offsets;
    for (const std::vector<Rank>& list : group.lists) {
      if (firsts.contains(list.front()) && offsets.insert(list.front() % domain).second) kept.push_back(list);
    }
  }
}

/// Only links that are alike from node to node count, since one list stands for others.
double LowerBounds::alone(const Demand& demand) const {
  double stream_s = demand.floor_s;
  for (const Demand::Load& load : demand.loads) {
    if (cluster_.degraded_links.empty() && fabric_.link_kind(load.link) != name_of(LinkKind::kSpine))
      stream_s = std::max(stream_s, load.bytes / fabric_.capacity(load.link));
  }
  return demand.latency_s + stream_s;
}

template <typename Price>
double LowerBounds::remembered(const Key& key, const Price& price) const {
  const std::scoped_lock lock(mutex_);
  const auto [entry, fresh] = known_.try_emplace(key);
  if (fresh) entry->second = price();
  return entry->second;
}

template <typename Price>
double LowerBounds::least_over_lists(const Key& key, GroupId group, const Price& price) const {
  return remembered(key, [&] {
    double least = kEndless;
    for (const std::vector<Rank>& list : lists_[group]) least = std::min(least, alone(price(list)));
    return least;
  });
}

double LowerBounds::of_hop(std::int32_t from, std::int32_t to, std::int64_t bytes) const {
  if (from == to) return 0;
  return remembered({Use::kHop, from, to, bytes}, [&] {
    const auto among = [&](std::size_t members) {
      return alone(fabric_.transfer(pipeline_[from], pipeline_[to], bytes, 1, static_cast<int>(members)));
    };
    return std::min(among(2), among(pipeline_.size()));
  });
}

double LowerBounds::of_exchange(const Exchange& exchange) const {
  double longest = 0;
  for (const Use use : {Use::kSend, Use::kReceive}) {
    for (const Transfer& transfer : use == Use::kSend ? exchange.sends : exchange.receives) {
      const auto price = [&](const std::vector<Rank>& list) {
        const Rank own = list.front(), peer = list[transfer.peer % list.size()];
        return fabric_.transfer(use == Use::kSend ? own : peer, use == Use::kSend ? peer : own, transfer.bytes, 1,
                                static_cast<int>(list.size()));
      };
      longest = std::max(longest,
                         least_over_lists({use, exchange.group, transfer.peer, transfer.bytes}, exchange.group, price));
    }
  }
  return longest;
}

double LowerBounds::of_op(const Op& op, const Program* program) const {
  if (const auto* kernel = std::get_if<Kernel>(&op.action)) {
    const Space space = program != nullptr ? kernel_space(*program, *kernel) : Space::kDevice;
    return planned_kernel_seconds(cluster_, overheads_, *kernel, space) * slowdown_;
  }
  if (const auto* copy = std::get_if<Copy>(&op.action); copy != nullptr && !copy->moves.empty()) {
    const Move& move = copy->moves.front();
    const Space to = space_of(move.to, program);
    if (copy->fill || space_of(move.from, program) == to) return copy_seconds(cluster_, *copy, to) * slowdown_;
    const bool up = to == Space::kDevice;
    const std::int64_t bytes = move.elements() * size_of(copy->to_dtype);
    return remembered({Use::kHostCopy, up, 0, bytes}, [&] { return alone(fabric_.host_copy(0, up, bytes)); });
  }
  if (const auto* collective = std::get_if<Collective>(&op.action)) {
    const std::int64_t bytes = timed_bytes(*collective);
    return least_over_lists(
        {Use::kCollective, collective->group, static_cast<std::int32_t>(collective->kind), bytes}, collective->group,
        [&](const std::vector<Rank>& list) { return fabric_.collective(collective->kind, list, bytes, 0); });
  }
  const auto* exchange = std::get_if<Exchange>(&op.action);
  return exchange != nullptr ? of_exchange(*exchange) : 0;
}

OpsBound LowerBounds::of_ops(std::span<const Op> ops) const {
  std::vector<double> ends, streams;
  ends.reserve(ops.size());
  OpsBound bound;
  bound.each_s.reserve(ops.size());
  for (const Op& op : ops) {
    if (op.stream >= std::ssize(streams)) streams.resize(op.stream + 1);
    double& clock = streams[op.stream];
    for (const OpIndex wait : op.waits) clock = std::max(clock, ends[wait]);
    const double seconds = bound.each_s.emplace_back(of_op(op));
    ends.push_back(clock += seconds);
    bound.path_s = std::max(bound.path_s, clock);
    if (op.stream == nn::kComputeStream) bound.compute_s += seconds;
    if (op.stream == nn::kDispatchStream) bound.dispatch_s += seconds;
  }
  return bound;
}

}  // namespace meshwright::search
