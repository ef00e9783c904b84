#include "model/pipeline/zero_bubble.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <set>

#include "model/pipeline/timetable.h"

namespace meshwright {
namespace {

constexpr Ticks kForever = std::numeric_limits<Ticks>::max();
/// The share of a microbatch's activations that its weight gradient still needs: 0.37 to 0.43 in the zero-bubble
/// paper's transformers.
constexpr double kKeptForWeights = 1.0 / 3;
constexpr int kPatienceSteps = 8;

/// In chunk activations.
struct MemoryRule {
  double limit = 0;
  double kept_for_weights = 1;
};

struct Candidate {
  Schedule schedule;
  Ticks most_idle = kForever;  // between a rank's first action and its last
  Ticks end = kForever;

  bool beats(const Candidate& other) const { return std::pair(most_idle, end) < std::pair(other.most_idle, other.end); }
};

/// Runs a skeleton, putting a weight gradient wherever it fits a gap or memory is full. A rank that would idle for
/// more than `patience` in all also puts one into a gap that is too short, at the price of delaying its neighbours.
Candidate place_weight_gradients(const Schedule& skeleton, const MemoryRule& memory, const ActionTimes& times,
                                 Ticks patience) {
  struct RankState {
    std::size_t next = 0;
    std::int32_t held = 0;
    Ticks idle = 0;
    std::deque<Action> deferred;
  };
  Candidate result{
      {skeleton.name, skeleton.microbatches, skeleton.rank_of_stage, {skeleton.rows.size(), std::vector<Action>()}},
      0,
      0};
  Clocks clocks(skeleton, times);
  std::vector<RankState> states(skeleton.ranks());
  const auto run_weight = [&](std::int32_t rank) {
    result.schedule.rows[rank].push_back(states[rank].deferred.front());
    clocks.run(states[rank].deferred.front(), 0);
    states[rank].deferred.pop_front();
  };
  clocks.run_all([&](std::int32_t rank) {
    RankState& state = states[rank];
    for (; state.next < skeleton.rows[rank].size(); ++state.next) {
      const Action& action = skeleton.rows[rank][state.next];
      const std::optional<Ticks> arrival = clocks.arrival(action);
      if (!arrival) return;
      const bool forward = action.phase == Phase::kForward;
      state.held += forward ? 1 : -1;
      while (!state.deferred.empty()) {
        const Ticks gap = *arrival - clocks.now(rank);
        const double use = state.held + memory.kept_for_weights * static_cast<double>(state.deferred.size());
        const bool fills =
            gap >= clocks.duration(Phase::kBackwardWeight, rank) || (gap > 0 && state.idle + gap > patience);
        if (!fills && use <= memory.limit) break;
        run_weight(rank);
      }
      if (state.next > 0) state.idle += std::max<Ticks>(0, *arrival - clocks.now(rank));
      clocks.run(action, *arrival);
      result.schedule.rows[rank].push_back(action);
      if (!forward) state.deferred.push_back({Phase::kBackwardWeight, action.stage, action.microbatch});
    }
  });
  for (std::int32_t rank = 0; rank < skeleton.ranks(); ++rank) {
    if (states[rank].next < skeleton.rows[rank].size()) return {};
    while (!states[rank].deferred.empty()) run_weight(rank);
    result.most_idle = std::max(result.most_idle, states[rank].idle);
    result.end = std::max(result.end, clocks.now(rank));
  }
  return result;
}

/// Bisects for the least patience that the skeleton can keep to.
void try_skeleton(const Schedule& skeleton, const MemoryRule& memory, const ActionTimes& times, CancelToken cancel,
                  Candidate& best) {
  const auto attempt = [&](Ticks patience) {
    cancel.check();
    Candidate candidate = place_weight_gradients(skeleton, memory, times, patience);
    const Ticks idle = candidate.most_idle;
    if (candidate.beats(best)) best = std::move(candidate);
    return idle;
  };
  Ticks high = attempt(0);
  if (high == kForever) return;
  Ticks low = 0;
  for (int step = 0; step < kPatienceSteps && low < high; ++step) {
    const Ticks patience = step == 0 ? high : (low + high) / 2;
    const Ticks idle = attempt(patience);
    if (idle > patience) low = step == 0 ? 0 : patience;
    high = std::min(high, idle);
  }
}

void try_whole(Schedule schedule, double limit, const ActionTimes& times, Candidate& best) {
  const std::vector<double> peaks = peak_activations(schedule);
  if (*std::max_element(peaks.begin(), peaks.end()) > limit) return;
  const Timetable timed = time_schedule(schedule, times);
  Candidate candidate{std::move(schedule), 0, 0};
  for (const std::vector<TickSpan>& row : timed) {
    Ticks idle = 0;
    for (std::size_t i = 1; i < row.size(); ++i) idle += row[i].start - row[i - 1].end;
    candidate.most_idle = std::max(candidate.most_idle, idle);
    candidate.end = std::max(candidate.end, row.back().end);
  }
  if (candidate.beats(best)) best = std::move(candidate);
}

/// How far each rank runs ahead. A rank can fit (F + I + 2c) / F more forwards than the next before its first gradient
/// returns; one more than the next is the least that keeps both busy.
std::set<std::vector<std::int32_t>> candidate_leads(std::int32_t ranks, std::int32_t most, const ActionTimes& times) {
  const double round_trip = times.forward + times.backward_input + 2 * times.transfer;
  const double natural = round_trip < most * times.forward ? round_trip / times.forward : most;
  const double even = ranks > 1 ? static_cast<double>(most) / (ranks - 1) : 0;
  std::set<std::vector<std::int32_t>> candidates;
  for (const double slope : {0.0, 1.0, 2.0, natural, even}) {
    for (const double rounding : {0.0, 0.5, 0.99}) {
      std::vector<std::int32_t> leads(ranks);
      for (std::int32_t rank = 0; rank < ranks; ++rank) {
        const double cap = most - rank * std::min(even, 1.0);
        leads[rank] = static_cast<std::int32_t>(std::min(cap, slope * (ranks - 1 - rank)) + rounding);
      }
      candidates.insert(std::move(leads));
    }
  }
  return candidates;
}

}  // namespace

Schedule automatic_schedule(const PipelineShape& shape, double limit, const ActionTimes& times, CancelToken cancel) {
  const MemoryRule memory{limit * shape.chunks, kKeptForWeights};
  // With room for every microbatch, even the last rank's lead is free to cover them all.
  const auto room = limit >= shape.microbatches ? shape.microbatches * shape.chunks + shape.ranks
                                                : static_cast<std::int32_t>(memory.limit + 1e-9);
  // The forwards that a first backward needs.
  const auto needed = [&](std::int32_t round) {
    return (shape.chunks - 1) * largest_round(shape.microbatches, round) + 1;
  };
  std::int32_t round = shape.ranks;
  while (round > 1 && needed(round) + std::min(round, shape.microbatches) - 1 > room) --round;

  Candidate best;
  for (const std::vector<std::int32_t>& leads : candidate_leads(shape.ranks, room - needed(round), times)) {
    try_skeleton(alternating_schedule(shape, round, leads, Phase::kBackwardInput), memory, times, cancel, best);
  }
  if (shape.chunks == 2 && limit >= std::min(shape.ranks, shape.microbatches)) {
    try_skeleton(v_skeleton(shape), memory, times, cancel, best);
    try_whole(zero_bubble_v_schedule(shape, times, cancel), limit, times, best);
    try_whole(dualpipev_schedule(shape), limit, times, best);
  }
  if (shape.chunks == 1) {
    for (const int depth : {1, 2}) try_whole(handcrafted_zero_bubble_schedule(shape, depth), limit, times, best);
  }
  try_whole(one_forward_one_backward_schedule(shape), limit, times, best);
  return std::move(best.schedule);
}

Schedule zero_bubble_v_schedule(const PipelineShape& shape, const ActionTimes& times, CancelToken cancel) {
  Candidate best;
  try_skeleton(v_skeleton(shape), {.limit = 2.0 * shape.ranks}, times, cancel, best);
  return std::move(best.schedule);
}

}  // namespace meshwright
