#include "sim/search/close_bound.h"

#include <algorithm>
#include <limits>
#include <set>

#include "model/pipeline/pairing.h"
#include "model/training/rank_program.h"
#include "model/training/rehearsal.h"
#include "sim/search/pair_bound.h"

namespace meshwright::search {
namespace {

using namespace training;

constexpr double kNotYet = -1;
constexpr double kLongAgo = -std::numeric_limits<double>::infinity();

/// The least times of one span of a rehearsal.
struct SpanBound {
  /// From its start: until the next stage can be sent its input, and until the rank can go on.
  double result_s = 0;
  double busy_s = 0;
  /// For the action that was rehearsed: from the step's start to its result, and from its start to the step's end.
  double lead_s = 0;
  double tail_s = 0;
};

struct RankBound {
  Rehearsal rehearsal;
  std::vector<SpanBound> spans;
  std::vector<double> op_seconds;
  std::vector<const OpsBound*> layers;  // by routine
  /// By the spans of a forward and a backward pass that run as one.
  std::map<std::pair<std::int32_t, std::int32_t>, double> pair_seconds;
  double clock_s = 0;
  /// From the end of its last pass to the end of its step.
  double finish_s = 0;
  std::size_t next = 0;  // in its row
};

/// When each of the ops from `first` to `end` ends, if the compute stream is free at 0 and the others at `others_s`.
void find_ends(const std::vector<Op>& ops, const std::vector<double>& seconds, OpIndex first, OpIndex end,
               double others_s, std::vector<double>& ends) {
  std::vector<double> streams = {0};
  for (OpIndex index = first; index < end; ++index) {
    const Op& op = ops[index];
    if (op.stream >= std::ssize(streams)) streams.resize(op.stream + 1, others_s);
    double& clock = streams[op.stream];
    for (const OpIndex wait : op.waits) clock = std::max(clock, wait >= first ? ends[wait] : kLongAgo);
    ends[index] = clock += seconds[index];
  }
}

/// The longest path from each op's start to the end of them all.
std::vector<double> find_tails(const std::vector<Op>& ops, const std::vector<double>& seconds) {
  std::vector<double> tails(ops.size()), streams;
  for (auto index = std::ssize(ops) - 1; index >= 0; --index) {
    const Op& op = ops[index];
    if (op.stream >= std::ssize(streams)) streams.resize(op.stream + 1);
    streams[op.stream] = tails[index] = std::max(tails[index], streams[op.stream]) + seconds[index];
    for (const OpIndex wait : op.waits) tails[wait] = std::max(tails[wait], tails[index]);
  }
  return tails;
}

/// By stage and phase: what an action adds to the bytes that microbatches hold. A microbatch has a slot from the first
/// of its passes that names it to the last. One stage may take both whole and split backward passes.
std::map<std::pair<std::int32_t, Phase>, double> changes_in_held(const Rehearsal& rehearsal,
                                                                 const std::vector<Action>& row) {
  std::vector<std::set<std::int32_t>> stages(rehearsal.slots.size());
  std::vector<std::set<Phase>> phases(rehearsal.slots.size());
  for (const Rehearsal::Span& span : rehearsal.spans) {
    for (const std::int32_t slot : span.slots) {
      stages[slot].insert(row[span.action].stage);
      phases[slot].insert(row[span.action].phase);
    }
  }
  std::map<std::pair<std::int32_t, Phase>, double> changes;
  for (std::size_t slot = 0; slot < stages.size(); ++slot) {
    if (stages[slot].size() != 1 || phases[slot].size() < 2 || rehearsal.slots[slot].space != Space::kDevice) continue;
    const auto add = [&](Phase phase, double sign) {
      changes[{*stages[slot].begin(), phase}] += sign * static_cast<double>(rehearsal.slots[slot].bytes);
    };
    const bool awaits_weights = phases[slot].contains(Phase::kBackwardWeight);
    if (phases[slot].contains(Phase::kForward)) {
      add(Phase::kForward, 1);
      add(Phase::kBackward, -1);
      add(awaits_weights ? Phase::kBackwardWeight : Phase::kBackwardInput, -1);
    } else if (awaits_weights && phases[slot].contains(Phase::kBackwardInput)) {
      add(Phase::kBackwardInput, 1);
      add(Phase::kBackwardWeight, -1);
    }
  }
  return changes;
}

/// The persistent buffers, and the most that microbatches hold between two actions.
double least_peak_bytes(const Rehearsal& rehearsal, const std::vector<Action>& row, bool paired) {
  auto changes = changes_in_held(rehearsal, row);
  std::vector<double> by_span;
  for (const Rehearsal::Span& span : rehearsal.spans)
    by_span.push_back(changes[{row[span.action].stage, row[span.action].phase}]);
  double held = 0, most = 0;
  for (const std::int32_t span : rehearsal.span_of) {
    held += by_span[span];
    // Where a forward pass runs as one with a backward pass, there is no moment between them.
    if (!paired || row[rehearsal.spans[span].action].phase != Phase::kForward) most = std::max(most, held);
  }
  for (const Buffer& buffer : rehearsal.program.buffers) {
    if (buffer.lifetime == Lifetime::kPersistent && buffer.space == Space::kDevice)
      most += static_cast<double>(buffer.bytes);
  }
  return most;
}

class CloseBound {
 public:
  CloseBound(const StepContext& step_context, const LowerBounds& lower_bounds, const CostModel& cost,
             CancelToken cancel)
      : step_context_(step_context),
        lower_bounds_(lower_bounds),
        library_(step_context.layer_context()),
        stages_(make_stages(step_context, library_, cost, cancel)),
        input_hop_s_(stages_.schedule.stages(), kNotYet),
        gradient_hop_s_(input_hop_s_) {}

  Bound find(double room_bytes) {
    double bytes = 0;
    for (std::int32_t rank = 0; rank < stages_.schedule.ranks(); ++rank) {
      ranks_.push_back({rehearse(step_context_, stages_, library_, rank)});
      bytes = std::max(bytes, least_peak_bytes(ranks_.back().rehearsal, stages_.schedule.rows[rank],
                                               step_context_.overlaps_dispatch()));
      if (const Bound bound = safe_bound(0, bytes, step_context_.framework()); bound.peak_bytes > room_bytes)
        return bound;
    }
    for (RankBound& rank : ranks_) price(rank);
    add_hops();
    if (step_context_.overlaps_dispatch()) paired_ = time_in_pairs(stages_.schedule, stages_.times);
    run_schedule();
    for (const RankBound& rank : ranks_) seconds_ = std::max(seconds_, rank.clock_s + rank.finish_s);
    return safe_bound(seconds_, bytes, step_context_.framework());
  }

 private:
  void price_ops(RankBound& rank) {
    const Program& program = rank.rehearsal.program;
    for (const LayerPass& called : rank.rehearsal.routines) {
      const auto [entry, fresh] = layers_.try_emplace(called);
      if (fresh) entry->second = lower_bounds_.of_ops(called.first->ops[static_cast<int>(called.second)]);
      rank.layers.push_back(&entry->second);
    }
    rank.op_seconds.reserve(program.ops().size());
    for (const Op& op : program.ops()) {
      const auto* call = std::get_if<Call>(&op.action);
      rank.op_seconds.push_back(call != nullptr ? rank.layers[call->routine]->path_s
                                                : lower_bounds_.of_op(op, &program));
    }
  }

  /// Of passes that may run as a pair, only the compute stream's ops are sure to follow each other.
  std::vector<double> seconds_in_sequence(const RankBound& rank) const {
    std::vector<double> seconds = rank.op_seconds;
    for (const Rehearsal::Span& span : rank.rehearsal.spans) {
      if (span.written_out || !step_context_.overlaps_dispatch()) continue;
      for (OpIndex index = span.start; index < span.end; ++index) {
        const Op& op = rank.rehearsal.program.ops()[index];
        if (const auto* call = std::get_if<Call>(&op.action)) seconds[index] = rank.layers[call->routine]->compute_s;
        if (op.stream != kComputeStream) seconds[index] = 0;
      }
    }
    return seconds;
  }

  void price(RankBound& rank) {
    price_ops(rank);
    const std::vector<Op>& ops = rank.rehearsal.program.ops();
    const std::vector<double> seconds = seconds_in_sequence(rank), tails = find_tails(ops, seconds);
    std::vector<double> leads(ops.size()), ends(ops.size());
    find_ends(ops, seconds, 0, static_cast<OpIndex>(ops.size()), 0, leads);
    for (const Rehearsal::Span& span : rank.rehearsal.spans) {
      // A pass that is written out may have begun on other streams before its turn, and go on there after it.
      find_ends(ops, rank.op_seconds, span.start, span.end, span.written_out ? kLongAgo : 0, ends);
      SpanBound& bound = rank.spans.emplace_back(SpanBound{ends[span.done], 0, leads[span.done], tails[span.start]});
      for (OpIndex index = span.start; index < span.end; ++index) {
        if (!span.written_out || ops[index].stream == kComputeStream)
          bound.busy_s = std::max(bound.busy_s, ends[index]);
      }
      if (!span.written_out) bound.result_s = bound.busy_s;
    }
    rank.clock_s = leads[rank.rehearsal.spans.front().start];
    for (OpIndex index = rank.rehearsal.spans.back().end; index < std::ssize(ops); ++index) {
      if (ops[index].stream == kComputeStream) rank.finish_s = std::max(rank.finish_s, tails[index]);
    }
  }

  void add_hops() {
    const std::vector<std::int32_t>& rank_of = stages_.schedule.rank_of_stage;
    for (std::size_t link = 0; link < stages_.links.size(); ++link) {
      const StageEdge& edge = stages_.edges[link];
      if (edge.to != edge.from + 1) continue;
      const std::int64_t bytes = sent_bytes(step_context_, stages_.outputs[stages_.links[link].layer]);
      double& input_s = input_hop_s_[edge.to];
      double& gradient_s = gradient_hop_s_[edge.from];
      input_s = std::max(input_s, lower_bounds_.of_hop(rank_of[edge.from], rank_of[edge.to], bytes));
      if (edge.gradient)
        gradient_s = std::max(gradient_s, lower_bounds_.of_hop(rank_of[edge.to], rank_of[edge.from], bytes));
    }
  }

  /// When the action's input is on its rank, if it has been sent.
  std::optional<double> arrival_of(const Action& action, ActionTable<double>& results) const {
    const bool forward = action.phase == Phase::kForward;
    const double hop_s = (forward ? input_hop_s_ : gradient_hop_s_)[action.stage];
    if (hop_s == kNotYet || action.phase == Phase::kBackwardWeight) return 0;
    const double sent_s = results[{action.phase, action.stage + (forward ? -1 : 1), action.microbatch}];
    return sent_s == kNotYet ? std::nullopt : std::optional(sent_s + hop_s);
  }

  /// Of the rank's next action and the one after it, if they run as one call.
  std::optional<double> next_pair_seconds(std::int32_t index) {
    RankBound& rank = ranks_[index];
    if (paired_.empty() || !starts_pair(paired_[index], rank.next)) return std::nullopt;
    const Rehearsal& rehearsal = rank.rehearsal;
    const std::int32_t forward = rehearsal.span_of[rank.next], backward = rehearsal.span_of[rank.next + 1];
    if (rehearsal.spans[forward].written_out || rehearsal.spans[backward].written_out) return std::nullopt;
    const auto [entry, fresh] = rank.pair_seconds.try_emplace({forward, backward});
    if (fresh)
      entry->second =
          pair_seconds(rehearsal, {rank.op_seconds, rank.layers}, rehearsal.spans[forward], rehearsal.spans[backward]);
    return entry->second;
  }

  /// Runs the rank's actions until one lacks its input. Returns whether any ran.
  bool advance(std::int32_t index, ActionTable<double>& results) {
    RankBound& rank = ranks_[index];
    const std::vector<Action>& row = stages_.schedule.rows[index];
    const std::size_t from = rank.next;
    while (rank.next < row.size()) {
      const std::optional<double> pair_s = next_pair_seconds(index);
      const std::size_t end = rank.next + (pair_s ? 2 : 1);
      const std::optional<double> first = arrival_of(row[rank.next], results),
                                  second = pair_s ? arrival_of(row[end - 1], results) : first;
      if (!first || !second) break;
      const double start_s = std::max({rank.clock_s, *first, *second});
      for (; rank.next < end; ++rank.next) {
        const std::int32_t span = rank.rehearsal.span_of[rank.next];
        const SpanBound& bound = rank.spans[span];
        const bool rehearsed = rank.rehearsal.spans[span].action == static_cast<std::int32_t>(rank.next);
        double& result_s = results[row[rank.next]];
        result_s = std::max(start_s + pair_s.value_or(bound.result_s), rehearsed ? bound.lead_s : 0);
        rank.clock_s = std::max({rank.clock_s, result_s, start_s + bound.busy_s});
        if (rehearsed) seconds_ = std::max(seconds_, start_s + bound.tail_s);
      }
    }
    return rank.next > from;
  }

  void run_schedule() {
    const Schedule& schedule = stages_.schedule;
    ActionTable<double> results(schedule, kNotYet);
    for (bool moved = true; std::exchange(moved, false);) {
      for (std::int32_t rank = 0; rank < schedule.ranks(); ++rank) moved |= advance(rank, results);
      for (std::int32_t rank = schedule.ranks(); rank-- > 0;) moved |= advance(rank, results);
    }
  }

  const StepContext& step_context_;
  const LowerBounds& lower_bounds_;
  LayerLibrary library_;
  Stages stages_;
  /// By stage: from the stage before and from the one after, or kNotYet if it does not wait for that.
  std::vector<double> input_hop_s_, gradient_hop_s_;
  std::map<LayerPass, OpsBound> layers_;
  /// Empty, unless passes run in pairs.
  Timetable paired_;
  std::vector<RankBound> ranks_;
  double seconds_ = 0;
};

}  // namespace

Bound close_bound(const StepContext& step_context, const LowerBounds& lower_bounds, const CostModel& cost,
                  double room_bytes, CancelToken cancel) {
  return CloseBound(step_context, lower_bounds, cost, cancel).find(room_bytes);
}

}  // namespace meshwright::search
