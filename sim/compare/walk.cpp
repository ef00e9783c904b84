#include "sim/compare/walk.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "model/base/units.h"
#include "sim/compare/bandwidths.h"
#include "sim/compare/trace_report.h"

namespace meshwright {
namespace {

constexpr double kSameWithin = 0.02;
constexpr double kMoreTraffic = 1.15;

/// A rank's calls in a step, for one kind of communication.
struct Traffic {
  double calls = 0;
  double bytes = 0;
  std::map<std::int64_t, double> calls_by_size;
};

/// As the mean over the ranks that `of` has.
std::map<std::string, Traffic> traffic_of(const Timeline& timeline, const Timeline& of, const PartNames& names) {
  std::set<Rank> wanted;
  for (const RankTimeline& rank : of.ranks) wanted.insert(rank.ranks.begin(), rank.ranks.end());
  std::vector<double> weights;
  double all = 0;
  for (const RankTimeline& rank : timeline.ranks)
    all += weights.emplace_back(std::ranges::count_if(rank.ranks, [&](Rank one) { return wanted.contains(one); }));
  std::map<std::string, Traffic> traffic;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const RankTimeline& rank = timeline.ranks[i];
    const double weight = (all > 0 ? weights[i] / all : 1.0 / static_cast<double>(weights.size())) /
                          static_cast<double>(rank.steps.size());
    std::map<std::pair<std::int32_t, CollectiveOp>, Traffic*> rows;
    for (const Slice& slice : rank.slices) {
      if (weight == 0 || slice.category != Category::kCommunication || !in_a_step(rank, slice)) continue;
      Traffic*& row = rows[{slice.group, slice.op}];
      if (row == nullptr) row = &traffic[names.part(rank, slice.group, slice.op)];
      row->calls += weight;
      row->bytes += weight * static_cast<double>(slice.bytes);
      row->calls_by_size[slice.bytes] += weight;
    }
  }
  return traffic;
}

std::string bytes_text(double bytes) { return format_bytes(std::llround(std::min(bytes, 1e18))); }

class Explainer {
 public:
  Explainer(const Timeline& first, const Timeline& second, const PartNames& names, const Cluster* cluster, Walk& walk)
      : second_(second),
        names_(names),
        cluster_(cluster),
        walk_(walk),
        predicted_(first.origin == Timeline::Origin::kPlan),
        before_(traffic_of(first, second, names)),
        after_(traffic_of(second, second, names)) {}

  void explain(const std::optional<Straggler>& straggler) {
    const double change_s = walk_.second_s - walk_.first_s;
    const auto with_the_change = [&](const Walk::Part& part) { return part.change_s * change_s; };
    if (std::abs(change_s) <= kSameWithin * walk_.first_s) {
      walk_.cause = fmt::format("The two agree to within {:.0f}%.", 100 * kSameWithin);
    } else if (const Walk::Part& most = *std::ranges::max_element(walk_.parts, {}, with_the_change); change_s < 0) {
      walk_.blamed = most.name;
      walk_.cause = fmt::format("The step is quicker than {}, most of all because {}.", reference(), takes(most));
    } else if (straggler && !straggler->part.empty() && straggler->wait_s >= most.change_s / 2) {
      blame(*straggler, change_s);
    } else {
      blame(most);
    }
    for (const auto& [part, traffic] : after_) {
      const std::string extra = part != walk_.blamed ? extra_traffic(part) : "";
      const auto row = std::ranges::find(walk_.parts, part, &Walk::Part::name);
      if (!extra.empty() && row != walk_.parts.end() && row->change_s > walk_.second_s / 200)
        walk_.notes.push_back(extra);
    }
  }

 private:
  std::string_view reference() const { return predicted_ ? "predicted" : "before"; }

  std::string takes(const Walk::Part& part) const {
    return fmt::format("{} a step go to {} in place of {}", format_seconds(part.second_s),
                       after_.contains(part.name) || before_.contains(part.name) ? "exposed " + part.name
                       : part.name == kBubblePart || part.name == name_of(Category::kHost) ||
                               part.name == name_of(Category::kOptimizer)
                           ? "the " + part.name
                           : part.name,
                       format_seconds(part.first_s));
  }

  /// Empty unless the second run moves clearly more than the first.
  std::string extra_traffic(const std::string& part) {
    const Traffic before = before_.contains(part) ? before_[part] : Traffic();
    const Traffic& after = after_[part];
    // A plan's buckets need not be the framework's, so only traces are compared by their calls.
    const bool sized = after.bytes > 0 && (before.bytes > 0 || before.calls == 0);
    const bool more = sized ? after.bytes > kMoreTraffic * before.bytes
                            : (!predicted_ || before.calls == 0) && after.calls > before.calls + 0.5;
    if (!more) return "";
    const auto amount = [&](const Traffic& traffic) {
      const std::string calls = format_count(std::llround(traffic.calls), "call");
      if (traffic.calls == 0) return std::string("none");
      return !sized       ? calls
             : predicted_ ? bytes_text(traffic.bytes)
                          : fmt::format("{} in {}", bytes_text(traffic.bytes), calls);
    };
    std::string text = fmt::format("there is extra {}: {} a step, where {} {}", part, amount(after),
                                   predicted_ ? "the job has" : "there was", amount(before));
    for (const auto& [size, calls] : after.calls_by_size) {
      const double added = calls - (before.calls_by_size.contains(size) ? before.calls_by_size.at(size) : 0);
      if (sized && added > 0.5 && std::abs(added * static_cast<double>(size) / (after.bytes - before.bytes) - 1) < 0.1)
        return fmt::format("{}; the difference is {} of {}", text, format_count(std::llround(added), "call"),
                           format_bytes(size));
    }
    return text;
  }

  void conclude(const std::string& cause, std::string_view advice, double gain_s) {
    walk_.cause = fmt::format("Likeliest cause: {}.", cause);
    walk_.gain_s = gain_s;
    walk_.advice = fmt::format("{} That would gain up to {} a step, or {:.0f}% in throughput.", advice,
                               format_seconds(gain_s), 100 * gain_s / std::max(walk_.second_s - gain_s, 1e-9));
  }

  void blame(const Straggler& straggler, double change_s) {
    walk_.blamed = kStragglersPart;
    walk_.slow_rank = straggler.ranks.front();
    walk_.slow_host = straggler.host;
    const bool on_host =
        straggler.part == name_of(Category::kHost) || straggler.part == name_of(Category::kDataLoading);
    conclude(
        straggler.sentence(),
        on_host
            ? "See what else that rank's process does or shares its cores with, and where its data lies."
            : "Check that device's clocks, power and temperature, and whether its rank has more work than the rest.",
        std::min(straggler.wait_s, change_s));
  }

  void blame_communication(const Walk::Part& part) {
    if (const std::string extra = extra_traffic(part.name); !extra.empty())
      return conclude(extra, "Find what issues the extra calls, or check the type in which gradients are reduced.",
                      part.change_s);
    double measured_s = 0, best_s = 0, expected_s = 0;
    for (const CollectiveSpeed& speed : collective_speeds(second_, names_, cluster_)) {
      if (speed.name != part.name || !speed.expected_time_s) continue;
      measured_s += speed.calls * speed.time_s;
      best_s += speed.calls * speed.best_time_s;
      expected_s += speed.calls * *speed.expected_time_s;
    }
    constexpr double kSlow = 1.3;
    if (best_s > kSlow * expected_s) {
      conclude(fmt::format("{}, since it runs at {:.0f}% of the cluster's speed", takes(part),
                           100 * expected_s / measured_s),
               "Test the links with `meshwright regress standard`, and check NCCL's settings.", part.change_s);
    } else if (measured_s > kSlow * expected_s) {
      conclude(takes(part) + "; its quickest calls reach the cluster's speed, so the rest wait or share their links",
               std::ssize(second_.ranks) < second_.world ? "Trace all ranks, to see whether one is late."
                                                         : "Look for other traffic on those links.",
               part.change_s);
    } else if (expected_s > 0) {
      conclude(takes(part) + "; it has the cluster's speed, but less of it runs beside compute",
               "Turn on the framework's overlap of this communication.", part.change_s);
    } else {
      conclude(takes(part), "Test the links with `meshwright regress standard`, and check that the overlap is on.",
               part.change_s);
    }
  }

  void blame(const Walk::Part& part) {
    using enum Category;
    walk_.blamed = part.name;
    if (after_.contains(part.name)) return blame_communication(part);
    const std::map<std::string_view, std::string_view> advice = {
        {name_of(kMatmul),
         "Check the GPUs' clocks and power cap, the precision, and sizes that are no multiple of 128."},
        {name_of(kAttention), "Check that a fused kernel for this GPU runs, such as FlashAttention or cuDNN's."},
        {name_of(kOtherKernel), "Fuse norms, activations and the loss, as torch.compile does."},
        {name_of(kOptimizer), "Use a fused optimizer."},
        {name_of(kCopy), "Pin host memory, and copy on a stream of its own."},
        {name_of(kDataLoading), "Give the data loader more workers, prefetch, or move the data nearer."},
        {name_of(kHost), "Remove synchronisation such as .item(), use a larger microbatch, or capture CUDA graphs."},
        {kStallsPart, "See whether another process uses the GPU, or the profiler dropped kernels."},
        {kBubblePart, "Balance the stages, or use more microbatches or chunks."},
        {kStragglersPart, "Even out the ranks' work, such as their sequence lengths, and collect garbage in step."}};
    const std::string culprits = part.name == name_of(kHost) ? host_culprits(second_) : "";
    conclude(takes(part) + (culprits.empty() ? "" : ", while it is in " + culprits),
             advice.contains(part.name) ? advice.at(part.name) : "Hide it beside compute.", part.change_s);
  }

  const Timeline& second_;
  const PartNames& names_;
  const Cluster* cluster_;
  Walk& walk_;
  bool predicted_;
  std::map<std::string, Traffic> before_, after_;
};

}  // namespace

std::vector<RankParts> parts_at_ranks_of(const Timeline& first, const Timeline& second, const PartNames& names) {
  std::vector<RankParts> own;
  std::map<Rank, std::size_t> place;
  for (const RankTimeline& rank : first.ranks) {
    for (const Rank member : rank.ranks) place[member] = own.size();
    own.push_back(parts_of(first, rank, names));
  }
  const RankParts mean = mean_of(own);
  std::vector<RankParts> parts;
  for (const RankTimeline& rank : second.ranks) {
    for (const Rank member : rank.ranks) parts.push_back(place.contains(member) ? own[place[member]] : mean);
  }
  return parts;
}

Walk walk_between(const Timeline& first, const Timeline& second, const Plan* plan, const Cluster* cluster) {
  const PartNames names({&first, &second}, plan);
  const std::vector<RankParts> before = parts_at_ranks_of(first, second, names);
  std::vector<RankParts> changes = parts_at_ranks_of(second, second, names);
  const RankParts mean_before = mean_of(before), mean_after = mean_of(changes);
  for (std::size_t i = 0; i < changes.size(); ++i) changes[i].add(before[i], -1);
  Walk walk{.first_s = mean_before.step_s, .second_s = mean_after.step_s};
  RankParts either = mean_before;
  either.add(mean_after, 1);
  put_in_order(either.parts);
  for (const auto& [name, sum] : either.parts)
    walk.parts.push_back({name, mean_before[name], mean_after[name], mean_after[name] - mean_before[name]});
  Explainer(first, second, names, cluster, walk).explain(find_straggler(changes, walk.second_s));
  if (second.ranks.size() == 1 && second.ranks.front().ranks.size() == 1 && second.world > 1)
    walk.notes.emplace_back("only one rank was traced, so its waiting for stragglers counts as communication");
  return walk;
}

}  // namespace meshwright
