#include "sim/timeline/projection.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "model/plan/flatten.h"
#include "model/plan/membership.h"
#include "model/plan/trace_times.h"
#include "sim/engine/rank_time.h"

namespace meshwright {
namespace {

bool touches_host(const Program& program, const Copy& copy) {
  const auto on_host = [&](const Address& at) {
    return at.buffer != kNone && program.buffers[at.buffer].space == Space::kHost;
  };
  return !copy.moves.empty() && on_host(copy.moves.front().from) != on_host(copy.moves.front().to);
}

Category category_of(const Program& program, const ExecutedOp& executed) {
  const auto& action = executed.op->action;
  if (std::holds_alternative<Collective>(action) || std::holds_alternative<Exchange>(action))
    return Category::kCommunication;
  if (std::holds_alternative<FileAccess>(action)) return Category::kDataLoading;
  if (engine::is_framework_time(*executed.op)) return Category::kHost;
  if (const auto* copy = std::get_if<Copy>(&action); copy != nullptr && touches_host(program, *copy))
    return Category::kCopy;
  if (executed.label.phase == Phase::kOptimizer) return Category::kOptimizer;
  const auto* kernel = std::get_if<Kernel>(&action);
  if (kernel == nullptr || kernel->work.kind == Work::Kind::kMemory) return Category::kOtherKernel;
  return kernel->work.kind == Work::Kind::kAttention ? Category::kAttention : Category::kMatmul;
}

/// Returns its group in the plan.
GroupId describe_communication(const Op& op, Slice& slice) {
  if (const auto* collective = std::get_if<Collective>(&op.action)) {
    slice.op = static_cast<CollectiveOp>(collective->kind);
    slice.bytes = collective->count * size_of(collective->dtype);
    return collective->group;
  }
  const auto& exchange = std::get<Exchange>(op.action);
  if (exchange.sends.size() > 2) slice.op = CollectiveOp::kAllToAll;
  for (const Transfer& transfer : exchange.sends.empty() ? exchange.receives : exchange.sends)
    slice.bytes += transfer.bytes;
  return exchange.group;
}

RankTimeline project_class(const Plan& plan, const Membership& membership, const TraceTimes& times, int index,
                           const RankTrace& trace) {
  RankTimeline timeline{.ranks = trace.ranks, .host = trace.host, .device = trace.device};
  const Program& program = plan.program_of(trace.ranks.front());
  const std::vector<ExecutedOp> ops = executed_ops(program);
  std::map<std::string_view, std::int32_t> names;
  std::map<GroupId, std::int32_t> groups;
  for (std::size_t i = 0; i < ops.size(); ++i) {
    const Op& op = *ops[i].op;
    if (std::holds_alternative<Mark>(op.action) || trace.end[i] <= trace.start[i]) continue;
    const auto [name, new_name] = names.try_emplace(kind_of(op), std::ssize(names));
    if (new_name) timeline.names.emplace_back(name->first);
    Slice& slice = timeline.slices.emplace_back(
        Slice{trace.start[i], trace.end[i], name->second, op.stream, category_of(program, ops[i])});
    if (slice.category != Category::kCommunication) continue;
    const auto [group, new_group] = groups.try_emplace(describe_communication(op, slice), std::ssize(groups));
    if (new_group)
      timeline.groups.push_back(
          {plan.groups[group->first].name, membership.members(group->first, trace.ranks.front())});
    slice.group = group->second;
    slice.waited = std::llround(times.spent(index, i).waited_s * 1e9);
  }
  std::ranges::stable_sort(timeline.slices, {}, &Slice::start);
  return timeline;
}

}  // namespace

Timeline timeline_of(const Plan& plan, const Trace& trace) {
  const TraceTimes times(plan, trace);
  const Membership membership(plan);
  Timeline timeline{.world = plan.ranks()};
  Nanoseconds end = 0;
  for (int index = 0; index < std::ssize(trace.classes); ++index) {
    const RankTrace& ranks = trace.classes[index];
    if (ranks.ranks.empty()) continue;
    timeline.ranks.push_back(project_class(plan, membership, times, index, ranks));
    for (const Nanoseconds time : ranks.end) end = std::max(end, time);
  }
  for (RankTimeline& rank : timeline.ranks) rank.steps = {{0, 0, end}};
  std::ranges::sort(timeline.ranks, {}, [](const RankTimeline& rank) { return rank.ranks.front(); });
  return timeline;
}

}  // namespace meshwright
