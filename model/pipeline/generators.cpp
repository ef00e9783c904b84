#include "model/pipeline/generators.h"

#include <algorithm>
#include <array>
#include <deque>

#include "model/base/rounding.h"

namespace meshwright {
namespace {

constexpr int kDown = 0;  // a rank's chunk on the way down the V
constexpr int kUp = 1;

struct Pass {
  std::int32_t chunk;
  std::int32_t microbatch;
};

std::vector<Pass> passes_in_rounds(const PipelineShape& shape, std::int32_t round) {
  const std::int32_t rounds = std::max(1, shape.microbatches / round);
  std::vector<Pass> passes;
  for (std::int32_t i = 0, first = 0; i < rounds; ++i) {
    const std::int32_t size = shape.microbatches / rounds + (i < shape.microbatches % rounds ? 1 : 0);
    for (std::int32_t chunk = 0; chunk < shape.chunks; ++chunk) {
      for (std::int32_t k = 0; k < size; ++k) passes.push_back({chunk, first + k});
    }
    first += size;
  }
  return passes;
}

std::vector<std::int32_t> leads_by_depth(std::int32_t ranks, std::int32_t depth) {
  std::vector<std::int32_t> leads(ranks);
  for (std::int32_t rank = 0; rank < ranks; ++rank) leads[rank] = depth * (ranks - 1 - rank);
  return leads;
}

/// Writes one rank's row of a V, numbering the microbatches of each kind of action as they come.
class VRow {
 public:
  VRow(std::int32_t rank, std::int32_t ranks) : stages_{rank, 2 * ranks - 1 - rank} {}

  void forward(int side) { row_.push_back({Phase::kForward, stages_[side], forwards_[side]++}); }
  void backward(int side) { row_.push_back({Phase::kBackward, stages_[side], backwards_[side]++}); }
  void input(int side) {
    row_.push_back({Phase::kBackwardInput, stages_[side], backwards_[side]});
    deferred_.push_back({Phase::kBackwardWeight, stages_[side], backwards_[side]++});
  }
  void weight() {
    row_.push_back(deferred_.front());
    deferred_.pop_front();
  }
  std::vector<Action> take() { return std::move(row_); }

 private:
  std::array<std::int32_t, 2> stages_;
  std::array<std::int32_t, 2> forwards_{};
  std::array<std::int32_t, 2> backwards_{};
  std::deque<Action> deferred_;
  std::vector<Action> row_;
};

template <typename Step>
void repeat(std::int32_t times, Step step) {
  for (std::int32_t i = 0; i < times; ++i) step();
}

/// `write(row, above, below, microbatches)` is told how many ranks lie above and below its own, and at least two
/// microbatches a rank. Those that the job does not have are dropped, which cannot add a wait.
template <typename Write>
Schedule v_schedule(const PipelineShape& shape, Write write) {
  Schedule schedule{.microbatches = shape.microbatches};
  for (std::int32_t stage = 0; stage < 2 * shape.ranks; ++stage) {
    schedule.rank_of_stage.push_back(std::min(stage, 2 * shape.ranks - 1 - stage));
  }
  for (std::int32_t rank = 0; rank < shape.ranks; ++rank) {
    VRow row(rank, shape.ranks);
    write(row, rank, shape.ranks - 1 - rank, std::max(shape.microbatches, 2 * shape.ranks));
    std::vector<Action>& kept = schedule.rows.emplace_back();
    for (const Action& action : row.take()) {
      if (action.microbatch < shape.microbatches) kept.push_back(action);
    }
  }
  return schedule;
}

}  // namespace

std::int32_t largest_round(std::int32_t microbatches, std::int32_t round) {
  const std::int32_t rounds = std::max(1, microbatches / round);
  return divide_up(microbatches, rounds);
}

Schedule alternating_schedule(const PipelineShape& shape, std::int32_t round, const std::vector<std::int32_t>& leads,
                              Phase backward) {
  Schedule schedule{.microbatches = shape.microbatches};
  for (std::int32_t stage = 0; stage < shape.ranks * shape.chunks; ++stage) {
    schedule.rank_of_stage.push_back(stage % shape.ranks);
  }
  const std::vector<Pass> passes = passes_in_rounds(shape, round);
  for (std::int32_t rank = 0; rank < shape.ranks; ++rank) {
    const std::size_t ahead = (shape.chunks - 1) * largest_round(shape.microbatches, round) + leads[rank];
    std::vector<Action>& row = schedule.rows.emplace_back();
    row.reserve(2 * passes.size());
    for (std::size_t done = 0, next = 0; done < passes.size(); ++done) {
      for (; next <= done + ahead && next < passes.size(); ++next) {
        row.push_back({Phase::kForward, passes[next].chunk * shape.ranks + rank, passes[next].microbatch});
      }
      row.push_back({backward, (shape.chunks - 1 - passes[done].chunk) * shape.ranks + rank, passes[done].microbatch});
    }
  }
  return schedule;
}

Schedule gpipe_schedule(const PipelineShape& shape) {
  return alternating_schedule(shape, shape.microbatches, std::vector(shape.ranks, shape.microbatches),
                              Phase::kBackward);
}

Schedule one_forward_one_backward_schedule(const PipelineShape& shape) {
  return alternating_schedule(shape, shape.ranks, leads_by_depth(shape.ranks, shape.chunks > 1 ? 2 : 1),
                              Phase::kBackward);
}

Schedule handcrafted_zero_bubble_schedule(const PipelineShape& shape, std::int32_t depth) {
  Schedule schedule = alternating_schedule(shape, 1, leads_by_depth(shape.ranks, depth), Phase::kBackwardInput);
  for (std::int32_t rank = 0; rank < shape.ranks; ++rank) {
    std::vector<Action> row;
    std::int32_t weights = 0;
    for (const Action& action : schedule.rows[rank]) {
      row.push_back(action);
      if (action.phase == Phase::kBackwardInput && action.microbatch >= depth * rank) {
        row.push_back({Phase::kBackwardWeight, rank, weights++});
      }
    }
    while (weights < shape.microbatches) row.push_back({Phase::kBackwardWeight, rank, weights++});
    schedule.rows[rank] = std::move(row);
  }
  return schedule;
}

Schedule dualpipev_schedule(const PipelineShape& shape) {
  return v_schedule(shape, [](VRow& row, std::int32_t above, std::int32_t below, std::int32_t microbatches) {
    // Fill both arms of the V.
    repeat(2 * below, [&] { row.forward(kDown); });
    repeat(above + 1, [&] { row.forward(kDown), row.forward(kUp); });
    repeat(below, [&] { row.input(kUp), row.weight(), row.forward(kUp); });
    // Each forward is paired with a backward of the other arm.
    repeat(microbatches - 2 * below - above - 1,
           [&] { row.forward(kDown), row.backward(kUp), row.forward(kUp), row.backward(kDown); });
    repeat(below, [&] { row.backward(kUp), row.forward(kUp), row.backward(kDown); });
    // Drain, deferring the later half of the weight gradients to fill the gaps.
    for (std::int32_t i = 0; i < 2 * (above + 1); ++i) {
      const int side = i % 2 == 0 ? kUp : kDown;
      i <= above ? row.backward(side) : row.input(side);
    }
    repeat(below, [&] { row.weight(), row.input(kDown); });
    repeat(above + 1, [&] { row.weight(); });
  });
}

Schedule v_skeleton(const PipelineShape& shape) {
  return v_schedule(shape, [](VRow& row, std::int32_t above, std::int32_t below, std::int32_t microbatches) {
    repeat(2 * below + 1, [&] { row.forward(kDown); });
    repeat(above, [&] { row.forward(kUp), row.forward(kDown); });
    repeat(below + 1, [&] { row.forward(kUp), row.input(kUp); });
    repeat(microbatches - 2 * below - above - 1,
           [&] { row.forward(kDown), row.input(kDown), row.forward(kUp), row.input(kUp); });
    repeat(below, [&] { row.input(kDown), row.forward(kUp), row.input(kUp); });
    repeat(above, [&] { row.input(kDown), row.input(kUp); });
    repeat(below + 1, [&] { row.input(kDown); });
  });
}

}  // namespace meshwright
