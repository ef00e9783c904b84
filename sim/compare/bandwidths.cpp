#include "sim/compare/bandwidths.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "sim/network/alone.h"

namespace meshwright {
namespace {

struct TimedCall {
  const RankTimeline* rank;
  const Slice* slice;

  double seconds() const { return seconds_of(std::max<Nanoseconds>(1, slice->end - slice->start - slice->waited)); }
  double pace() const { return seconds() / static_cast<double>(std::max<std::int64_t>(1, slice->bytes)); }
};

std::vector<Rank> members_of(const TimedCall& call, Rank world) {
  if (call.slice->group != kNone) return call.rank->groups[call.slice->group].members;
  std::vector<Rank> all(world);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::optional<double> expected_seconds(const Fabric& fabric, const Slice& slice, const std::vector<Rank>& members) {
  if (slice.op != CollectiveOp::kSendRecv)
    return run_alone(fabric, fabric.collective(static_cast<CollectiveKind>(slice.op), members, slice.bytes, 0))
        .seconds();
  if (slice.group == kNone) return std::nullopt;
  return run_alone(fabric, fabric.transfer(members[0], members[1], slice.bytes, 1)).seconds();
}

}  // namespace

std::vector<CollectiveSpeed> collective_speeds(const Timeline& timeline, const PartNames& names,
                                               const Cluster* cluster) {
  // By part, group size and power of two.
  std::map<std::tuple<std::string, std::size_t, int>, std::vector<TimedCall>> alike;
  std::size_t steps = 0;
  for (const RankTimeline& rank : timeline.ranks) {
    steps += rank.steps.size();
    std::map<std::pair<std::int32_t, CollectiveOp>, std::string> parts;
    for (const Slice& slice : rank.slices) {
      if (slice.category != Category::kCommunication || !in_a_step(rank, slice)) continue;
      std::string& part = parts[{slice.group, slice.op}];
      if (part.empty()) part = names.part(rank, slice.group, slice.op);
      const std::size_t size = slice.group == kNone ? 0 : rank.groups[slice.group].members.size();
      alike[{part, size, std::bit_width(static_cast<std::uint64_t>(slice.bytes))}].push_back({&rank, &slice});
    }
  }
  std::optional<Fabric> fabric;
  if (cluster != nullptr && timeline.world > 1) fabric.emplace(*cluster, timeline.world);
  std::vector<CollectiveSpeed> speeds;
  for (auto& [key, calls] : alike) {
    std::ranges::stable_sort(calls, {}, &TimedCall::pace);
    const TimedCall& middle = calls[(calls.size() - 1) / 2];
    const Slice& slice = *middle.slice;
    CollectiveSpeed& speed =
        speeds.emplace_back(CollectiveSpeed{.name = std::get<0>(key),
                                            .op = std::string(name_of(slice.op)),
                                            .calls = static_cast<double>(calls.size()) / static_cast<double>(steps),
                                            .time_s = middle.seconds(),
                                            .best_time_s = middle.seconds() * calls.front().pace() / middle.pace()});
    const std::vector<Rank> members = members_of(middle, timeline.world);
    if (slice.group != kNone) speed.ranks = std::ssize(members);
    if (slice.bytes > 0) speed.bytes = slice.bytes;
    if (slice.bytes == 0 || members.size() < 2) continue;
    const double bus_bytes = static_cast<double>(slice.bytes) * bus_factor(slice.op, static_cast<int>(members.size()));
    speed.busbw = bus_bytes / speed.time_s;
    if (fabric) speed.expected_time_s = expected_seconds(*fabric, slice, members);
    if (speed.expected_time_s > 0) speed.expected_busbw = bus_bytes / *speed.expected_time_s;
  }
  std::ranges::stable_sort(speeds, std::greater(),
                           [](const CollectiveSpeed& speed) { return speed.calls * speed.time_s; });
  return speeds;
}

}  // namespace meshwright
