#include "sim/store/packed_timeline.h"

#include <algorithm>

#include "model/base/document.h"
#include "model/base/error.h"
#include "model/base/limits.h"
#include "sim/store/packing.h"

namespace meshwright::store {
namespace {

void for_each_member(auto&& visit) {
  int column = 0;
  visit(++column, &Slice::start);
  visit(++column, &Slice::end);
  visit(++column, &Slice::name);
  visit(++column, &Slice::stream);
  visit(++column, &Slice::category);
  visit(++column, &Slice::op);
  visit(++column, &Slice::group);
  visit(++column, &Slice::bytes);
  visit(++column, &Slice::waited);
}

Value legend_of(const RankTimeline& rank) {
  Value groups = Value::list(), steps = Value::list();
  for (const ProcessGroup& group : rank.groups)
    groups.push(Value::map({{"name", group.name}, {"ranks", Value::list(group.members)}}));
  for (const StepSpan& step : rank.steps)
    steps.push(Value::map({{"number", step.number}, {"start_ns", step.start}, {"end_ns", step.end}}));
  return Value::map({{"names", Value::list(rank.names)}, {"groups", groups}, {"steps", steps}});
}

bool is_sound(const RankTimeline& rank, Rank world) {
  const auto in_world = [&](Rank member) { return member >= 0 && member < world; };
  const auto sound_group = [&](const ProcessGroup& group) { return std::ranges::all_of(group.members, in_world); };
  const auto sound_step = [](const StepSpan& step) { return step.start >= 0 && step.end > step.start; };
  const auto sound_slice = [&](const Slice& slice) {
    return slice.start >= 0 && slice.end >= slice.start && slice.waited >= 0 &&
           slice.waited <= slice.end - slice.start && slice.name >= 0 && slice.name < std::ssize(rank.names) &&
           slice.group >= kNone && slice.group < std::ssize(rank.groups) &&
           static_cast<int>(slice.category) < kCategories && slice.op <= CollectiveOp::kSendRecv && slice.bytes >= 0;
  };
  return world <= limits::kRanks && in_world(rank.ranks.front()) && !rank.steps.empty() &&
         std::ranges::all_of(rank.steps, sound_step) && std::ranges::all_of(rank.groups, sound_group) &&
         std::ranges::all_of(rank.slices, sound_slice);
}

}  // namespace

PackedRank pack_rank(const RankTimeline& rank) {
  PackedRank packed = {compress(to_json(legend_of(rank)))};
  std::vector<std::int64_t> values(rank.slices.size());
  for_each_member([&](int column, auto member) {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<std::int64_t>(rank.slices[i].*member);
    packed[column] = pack_column(values);
  });
  return packed;
}

RankTimeline unpack_rank(const PackedRank& packed, Rank rank, Rank world, const std::string& origin) {
  RankTimeline timeline{.ranks = {rank}};
  const Value legend = parse_json(decompress(packed.front()), {.name = origin});
  for (const Value& name : legend["names"].items()) timeline.names.push_back(name.text());
  for (const Value& entry : legend["groups"].items()) {
    ProcessGroup& group = timeline.groups.emplace_back(ProcessGroup{entry["name"].text()});
    for (const Value& member : entry["ranks"].items()) group.members.push_back(static_cast<Rank>(member.integer()));
  }
  for (const Value& step : legend["steps"].items())
    timeline.steps.push_back({step["number"].integer(), step["start_ns"].integer(), step["end_ns"].integer()});
  std::vector<std::int64_t> values;
  bool equal_lengths = true;
  for_each_member([&]<typename Member>(int column, Member Slice::*member) {
    unpack_column(packed[column], values);
    equal_lengths = equal_lengths && (column == 1 || values.size() == timeline.slices.size());
    timeline.slices.resize(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) timeline.slices[i].*member = static_cast<Member>(values[i]);
  });
  if (!equal_lengths || !is_sound(timeline, world))
    throw InputError("{}: the timeline of rank {} is damaged", origin, rank);
  return timeline;
}

}  // namespace meshwright::store
