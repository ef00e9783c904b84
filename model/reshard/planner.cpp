#include "model/reshard/planner.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <set>

#include "model/plan/memory.h"
#include "model/plan/series.h"
#include "model/reshard/all_to_all.h"
#include "model/reshard/description.h"
#include "model/reshard/paddle.h"
#include "model/reshard/repetition.h"

namespace meshwright {
namespace {

constexpr std::int64_t kLeastDefaultScratch = std::int64_t{1} << 20;
/// `auto` compares plans of up to this many pieces and messages. Past either, collectives scale best.
constexpr std::int64_t kMostPiecesCompared = 2'000'000;
constexpr std::int64_t kMostMessagesCompared = 500'000;
/// All-to-alls are sends and receives underneath, so where there is no other collective, a comparison is worth less.
constexpr std::int64_t kMostLikeMessagesCompared = 100'000;
/// Within this margin `auto` keeps to collectives, which libraries tune and people can read.
constexpr double kMargin = 0.02;
/// From so many ranks, a tensor's all-to-all is worth more alone than its pieces fused with other tensors'.
constexpr std::size_t kLeastRegularRanks = 32;

struct Census {
  std::int64_t collectives = 0;
  std::int64_t all_to_alls = 0;
  std::int64_t messages = 0;  // an all-to-all's included
};

/// A routine counts once.
Census census_of(const Plan& plan) {
  Census census;
  const auto count = [&](const std::vector<Op>& ops) {
    for (const Op& op : ops) {
      if (const auto* exchange = std::get_if<Exchange>(&op.action)) census.messages += std::ssize(exchange->sends);
      const auto* collective = std::get_if<Collective>(&op.action);
      if (collective == nullptr) continue;
      ++census.collectives;
      if (collective->kind == CollectiveKind::kAllToAll) {
        ++census.all_to_alls;
        census.messages += std::ssize(plan.groups[collective->group].lists.front());
      }
    }
  };
  for (const Program& program : plan.programs) {
    count(program.ops());
    for (const Routine& routine : program.routines) count(routine.ops);
  }
  return census;
}

class ReshardPlanner {
 public:
  ReshardPlanner(ReshardJob job, const PlanContext& context) : job_(std::move(job)), context_(context) {
    const Rank ranks = std::max(job_.src.ranks(), job_.dst.ranks());
    bare_.programs.resize(ranks);
    bare_.program_of_rank.resize(ranks);
    std::iota(bare_.program_of_rank.begin(), bare_.program_of_rank.end(), 0);
    bare_.tensors = job_.tensors;
    std::vector<ShardSet> src = allocate(bare_, job_.src, BufferKind::kInput);
    std::vector<ShardSet> dst = allocate(bare_, job_.dst, BufferKind::kOutput);
    for (std::size_t index = 0; index < src.size(); ++index) {
      moves_.push_back({job_.tensors[index].name, std::move(src[index]), std::move(dst[index])});
    }
    members_.resize(moves_.size());
    for (const Holding& holding : job_.dst.holdings) {
      const std::int32_t series = job_.dst.locals[holding.local].series;
      members_[holding.tensor] = series == kNone ? 1 : std::ssize(job_.dst.series[series].names);
    }
    options_.max_scratch = scratch_limits();
    options_.domain_size = context.cluster.devices_per_node * context.cluster.nvlink.nodes;
    options_.cancel = context.cancel;
  }

  Plan plan() { return job_.strategy == Strategy::kAuto ? cheapest() : plan_with(job_.strategy, std::move(bare_)); }

 private:
  std::vector<std::int64_t> scratch_limits() const {
    std::vector<std::int64_t> limits(bare_.ranks(), job_.max_scratch.value_or(kLeastDefaultScratch));
    for (Rank rank = 0; rank < bare_.ranks() && !job_.max_scratch; ++rank) {
      for (const Buffer& shard : bare_.program_of(rank).buffers)
        limits[rank] = std::max(limits[rank], shard.bytes / members_of(bare_, shard));
    }
    return limits;
  }

  /// The moves of the tensors that stand for at least so many.
  std::vector<std::int64_t> emit_moves(Plan& plan, std::int64_t members) {
    std::vector<std::int64_t> bounds(plan.ranks());
    std::vector<std::size_t> taken;
    for (std::size_t index = 0; index < moves_.size(); ++index) {
      const std::optional<Layout>&src = job_.src.forms[index].layout, &dst = job_.dst.forms[index].layout;
      if (members_[index] < members) continue;
      const bool regular = options_.routing != Routing::kDirect && src && dst &&
                           (moves_.size() == 1 || src->mesh.ranks.size() >= kLeastRegularRanks) &&
                           emit_regular_all_to_all(plan, moves_[index], *src, *dst, options_, bounds);
      if (!regular) taken.push_back(index);
    }
    std::vector<ShardedMove> some;
    const bool all = taken.size() == moves_.size();
    for (std::size_t i = 0; i < taken.size() && !all; ++i) some.push_back(moves_[taken[i]]);
    const std::vector<std::int64_t> rest = emit_transfers(plan, all ? moves_ : some, options_);
    std::transform(rest.begin(), rest.end(), bounds.begin(), bounds.begin(), std::plus());
    return bounds;
  }

  /// Round n moves the n-th layer of every series that has one, so that all pipeline stages send at once.
  std::vector<std::int64_t> emit_rounds(Plan& plan) {
    std::vector<std::int64_t> bounds = emit_moves(plan, 1);
    std::int64_t done = 1;
    for (const std::int64_t end : std::set(members_.begin(), members_.end())) {
      if (end <= done) continue;
      repeat_for_members(plan, {done, end - done}, [&] {
        const std::vector<std::int64_t> each = emit_moves(plan, end);
        for (std::size_t rank = 0; rank < each.size(); ++rank) bounds[rank] += (end - done) * each[rank];
      });
      done = end;
    }
    return bounds;
  }

  Plan plan_with(Strategy strategy, Plan plan) {
    std::vector<std::int64_t> bounds;
    if (strategy == Strategy::kPaddle) {
      emit_paddle(plan, job_, moves_, options_);
      bounds = transfer_bounds(plan, moves_, options_);
    } else {
      options_.routing = strategy == Strategy::kDirect ? Routing::kDirect : Routing::kCollectives;
      bounds = emit_rounds(plan);
    }
    std::int64_t scratch = 0;
    for (const Program& program : plan.programs) scratch = std::max(scratch, peak_scratch(program));
    plan.description = ReshardDescription{job_.src.description, job_.dst.description, name_of(strategy),
                                          *std::max_element(bounds.begin(), bounds.end()), scratch};
    std::vector<std::string>& notes = plan.description.get<ReshardDescription>().notes = job_.src.notes;
    notes.insert(notes.end(), job_.dst.notes.begin(), job_.dst.notes.end());
    plan.unused = job_.unused;
    plan.timed_only = job_.timed_only;
    return plan;
  }

  bool within_scratch(const Plan& plan) const {
    for (Rank rank = 0; rank < plan.ranks(); ++rank) {
      if (peak_scratch(plan.program_of(rank)) > options_.max_scratch[rank]) return false;
    }
    return true;
  }

  /// Plans that might beat `collectives`, unless they are too large to compare.
  std::vector<Plan> rivals() {
    std::vector<Plan> plans;
    options_.max_transfers = kMostPiecesCompared;
    try {
      plans.push_back(plan_with(Strategy::kDirect, bare_));
      // Paddle moves one tensor at a time, so it can only win with one.
      const std::optional<Layout>&src = job_.src.forms.front().layout, &dst = job_.dst.forms.front().layout;
      if (moves_.size() > 1 || !src || !dst || !paddle_route(*src, *dst)) return plans;
      if (Plan plan = plan_with(Strategy::kPaddle, bare_); within_scratch(plan)) plans.push_back(std::move(plan));
    } catch (const TooManyTransfers&) {
      return plans;
    }
    return plans;
  }

  Plan cheapest() {
    Plan best = plan_with(Strategy::kCollectives, bare_);
    const Census census = census_of(best);
    const bool like_direct = census.collectives == census.all_to_alls;
    if (census.messages > (like_direct ? kMostLikeMessagesCompared : kMostMessagesCompared)) return best;
    std::vector<Plan> others = rivals();
    std::erase_if(others, [](const Plan& plan) { return census_of(plan).messages > kMostMessagesCompared; });
    if (others.empty()) return best;
    Named<double> times = {{"collectives", seconds_by_routine(best, context_.cost)}};
    double to_beat = times.front().second * (census.collectives > 0 ? 1 - kMargin : 1 + kMargin);
    for (Plan& other : others) {
      const double seconds = seconds_by_routine(other, context_.cost);
      times.emplace_back(other.description.get<ReshardDescription>().strategy, seconds);
      if (seconds > to_beat) continue;
      best = std::move(other);
      to_beat = seconds * (1 - kMargin) - std::numeric_limits<double>::min();
    }
    best.description.get<ReshardDescription>().strategy_times_s = times;
    return best;
  }

  ReshardJob job_;
  const PlanContext& context_;
  Plan bare_;  // buffers and bindings, but no ops
  std::vector<ShardedMove> moves_;
  std::vector<std::int64_t> members_;  // by tensor: how many it stands for; 0 if another stands for it
  TransferOptions options_;
};

}  // namespace

const std::vector<std::string>& strategy_names() {
  static const std::vector<std::string> kNames = {"auto", "direct", "collectives", "paddle"};
  return kNames;
}

Plan plan_moves(ReshardJob job, const PlanContext& context) { return ReshardPlanner(std::move(job), context).plan(); }

}  // namespace meshwright
