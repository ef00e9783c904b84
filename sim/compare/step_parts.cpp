#include "sim/compare/step_parts.h"

#include <algorithm>

#include "model/base/statistics.h"
#include "model/base/text.h"
#include "model/base/units.h"

namespace meshwright {
namespace {

// A straggler holds up the others for at least this share of the step.
constexpr double kLeastWait = 0.03;

bool is_own_work(std::string_view part) {
  for (int category = 0; category < kCategories; ++category) {
    if (part == name_of(static_cast<Category>(category))) return true;
  }
  return part == kStallsPart;
}

}  // namespace

PartNames::PartNames(const std::vector<const Timeline*>& timelines, const Plan* plan) : plan_(plan) {
  for (std::size_t index = 0; plan != nullptr && index < plan->groups.size(); ++index) {
    if (plan->groups[index].name != "pp" || !stage_of_rank_.empty()) continue;
    stage_of_rank_.assign(plan->ranks(), 0);
    for (const std::vector<Rank>& line : plan->groups[index].lists) {
      for (std::int32_t stage = 0; stage < std::ssize(line); ++stage) stage_of_rank_[line[stage]] = stage;
    }
  }
  std::set<CollectiveOp> unnamed;
  for (const Timeline* timeline : timelines) {
    for (const RankTimeline& rank : timeline->ranks) {
      if (timeline->origin == Timeline::Origin::kPlan) of_plan_.insert(&rank);
      for (const Slice& slice : rank.slices) {
        if (slice.category != Category::kCommunication) continue;
        if (slice.group == kNone) unnamed.insert(slice.op);
        if (timeline->origin == Timeline::Origin::kPlan) planned_.emplace(slice.op, rank.groups[slice.group].name);
      }
    }
  }
  // An op that the plan issues in one group alone is taken to be of that group.
  for (const CollectiveOp op : unnamed) {
    if (std::ranges::count(planned_, op, &std::pair<CollectiveOp, std::string>::first) != 1) without_groups_.insert(op);
  }
}

std::string PartNames::planned_group(const std::vector<Rank>& members, CollectiveOp op) const {
  std::string found;
  for (const Group& group : plan_->groups) {
    const auto same = [&](std::vector<Rank> list) { return std::ranges::sort(list), list == members; };
    const bool has = std::ranges::any_of(group.lists, [&](const std::vector<Rank>& list) {
      return list.size() == members.size() && std::ranges::find(list, members.front()) != list.end() && same(list);
    });
    if (has && planned_.contains({op, group.name})) return group.name;
    if (has && found.empty()) found = group.name;
  }
  return found.empty() ? "other" : found;
}

std::string PartNames::group(const RankTimeline& rank, std::int32_t group, CollectiveOp op) const {
  if (without_groups_.contains(op)) return "";
  if (group == kNone) return planned_.lower_bound({op, ""})->second;
  if (plan_ == nullptr || of_plan_.contains(&rank)) return rank.groups[group].name;
  return planned_group(rank.groups[group].members, op);
}

std::string PartNames::part(const RankTimeline& rank, std::int32_t of_group, CollectiveOp op) const {
  const std::string name = group(rank, of_group, op);
  return fmt::format("{}{}{}", name, name.empty() ? "" : " ", name_of(op));
}

bool PartNames::joins_stages(const RankTimeline& rank, std::int32_t group, CollectiveOp op) const {
  if (plan_ != nullptr && stage_of_rank_.empty()) return false;
  if (group == kNone) return op == CollectiveOp::kSendRecv;
  const ProcessGroup& members = rank.groups[group];
  if (plan_ == nullptr) return members.name == "pp" || (op == CollectiveOp::kSendRecv && members.name != "cp");
  return std::ranges::any_of(members.members, [&](Rank member) {
    return member < std::ssize(stage_of_rank_) && stage_of_rank_[member] != stage_of_rank_[members.members.front()];
  });
}

double RankParts::operator[](std::string_view part) const {
  const auto found = std::ranges::find(parts, part, &Named<double>::value_type::first);
  return found != parts.end() ? found->second : 0;
}

void RankParts::add(std::string_view part, double seconds) {
  const auto found = std::ranges::find(parts, part, &Named<double>::value_type::first);
  if (found != parts.end() || seconds != 0)
    (found != parts.end() ? *found : parts.emplace_back(part, 0)).second += seconds;
}

void RankParts::add(const RankParts& other, double weight) {
  step_s += weight * other.step_s;
  waiting_s += weight * other.waiting_s;
  for (const auto& [part, seconds] : other.parts) add(part, weight * seconds);
}

RankParts parts_of(const Timeline& timeline, const RankTimeline& rank, const PartNames& names) {
  const Breakdown breakdown = break_down(rank);
  RankParts parts{rank.ranks.front(), rank.host, breakdown.step_s, breakdown.waiting_s};
  for (int category = 0; category < kCategories; ++category) {
    if (static_cast<Category>(category) != Category::kCommunication)
      parts.add(name_of(static_cast<Category>(category)), breakdown.seconds[category]);
  }
  bool pipelined = false;
  for (const Breakdown::Communication& row : breakdown.communications) {
    const bool joins_stages = names.joins_stages(rank, row.group, row.op);
    pipelined = pipelined || joins_stages;
    parts.add(names.part(rank, row.group, row.op), row.transfer_s);
    parts.add(joins_stages ? kBubblePart : kStragglersPart, row.waiting_s);
  }
  // A trace's idle time that is not the host's lies between kernels that were already queued. The cost model counts
  // that in each kernel, and its own idle time is the wait for the last stage or for the host.
  if (timeline.origin != Timeline::Origin::kPlan) {
    parts.add(name_of(Category::kOtherKernel), breakdown.idle_s - breakdown.stalled_s);
    parts.add(kStallsPart, breakdown.stalled_s);
  } else {
    parts.add(pipelined ? kBubblePart : name_of(Category::kHost), breakdown.idle_s);
    parts.waiting_s += pipelined ? breakdown.idle_s : 0;
  }
  put_in_order(parts.parts);
  return parts;
}

RankParts mean_of(const std::vector<RankParts>& ranks) {
  RankParts mean;
  for (const RankParts& rank : ranks) mean.add(rank, 1.0 / static_cast<double>(ranks.size()));
  put_in_order(mean.parts);
  return mean;
}

void put_in_order(Named<double>& parts) {
  using enum Category;
  const std::vector<std::string_view> order = {
      name_of(kMatmul), name_of(kAttention), name_of(kOtherKernel), name_of(kOptimizer), name_of(kCopy), "",
      kBubblePart,      name_of(kHost),      name_of(kDataLoading), kStragglersPart,     kStallsPart};
  std::ranges::sort(parts, {}, [&](const auto& part) {
    const auto place = std::ranges::find(order, part.first);
    return std::pair(place != order.end() ? place : std::ranges::find(order, ""), std::string_view(part.first));
  });
}

std::string Straggler::sentence() const {
  std::vector<Rank> sorted = ranks;
  std::ranges::sort(sorted);
  const bool several = ranks.size() > 1;
  const std::string start = fmt::format("the others wait {} a step for rank{} {}{}", format_seconds(wait_s),
                                        several ? "s" : "", format_ranges(sorted), host.empty() ? "" : " on " + host);
  if (part.empty()) {
    return fmt::format(
        "{}, which work{} no longer than they do but came later, as when a profiler starts late; trace "
        "more steps to tell",
        start, several ? "" : "s");
  }
  return fmt::format("{}, which spend{} {} more than they do {} {}", start, several ? "" : "s",
                     format_seconds(excess_s), part == name_of(Category::kHost) ? "on the" : "in", part);
}

std::optional<Straggler> find_straggler(const std::vector<RankParts>& ranks, double step_s) {
  if (ranks.size() < 2) return std::nullopt;
  std::vector<const RankParts*> by_wait;
  by_wait.reserve(ranks.size());
  for (const RankParts& rank : ranks) by_wait.push_back(&rank);
  std::ranges::stable_sort(by_wait, {}, &RankParts::waiting_s);
  const RankParts& latest = *by_wait.front();
  const double wait_s = by_wait[by_wait.size() / 2]->waiting_s - latest.waiting_s;
  if (wait_s < kLeastWait * step_s) return std::nullopt;
  const auto others =
      std::ranges::find_if(by_wait, [&](auto rank) { return rank->waiting_s > latest.waiting_s + wait_s / 5; });
  Straggler straggler{.host = latest.host, .wait_s = wait_s};
  for (auto late = by_wait.begin(); late != others; ++late) {
    straggler.ranks.push_back((*late)->rank);
    if ((*late)->host != latest.host) straggler.host.clear();
  }
  double all_excess_s = 0;
  for (const auto& [part, seconds] : latest.parts) {
    if (!is_own_work(part)) continue;
    std::vector<double> usual;
    for (auto other = others; other != by_wait.end(); ++other) usual.push_back((**other)[part]);
    const double excess_s = seconds - median(usual);
    all_excess_s += excess_s;
    if (excess_s > straggler.excess_s) std::tie(straggler.part, straggler.excess_s) = std::tie(part, excess_s);
  }
  if (all_excess_s < wait_s / 2) straggler.part.clear();
  return straggler;
}

}  // namespace meshwright
