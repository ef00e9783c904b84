#include "model/pipeline/pairing.h"

#include <gmock/gmock.h>

#include "tests/support/property.h"

namespace meshwright {
namespace {

std::int64_t pairs_in(const std::vector<TickSpan>& row) {
  std::int64_t pairs = 0;
  for (std::size_t i = 0; i < row.size(); ++i) pairs += starts_pair(row, i) ? 1 : 0;
  return pairs;
}

TEST(Pairing, NoActionStartsBeforeItsInputHasEnded) {
  testing::for_all(40, [](testing::Random& random) {
    const int ranks = random.between(1, 5);
    const Schedule schedule =
        schedule_for_pairs(make_schedule({.name = random.pick(std::vector{"1f1b", "interleaved", "dualpipev"}),
                                          .ranks = ranks,
                                          .microbatches = ranks * random.between(2, 5)}));
    const Timetable timed = time_in_pairs(schedule);
    ActionTable<TickSpan> spans(schedule, {});
    for (int rank = 0; rank < ranks; ++rank) {
      ASSERT_EQ(timed[rank].size(), schedule.rows[rank].size());
      for (std::size_t i = 0; i < timed[rank].size(); ++i) spans[schedule.rows[rank][i]] = timed[rank][i];
    }
    for (const std::vector<Action>& row : schedule.rows) {
      for (const Action& action : row) {
        const std::optional<Action> input = input_of(action, schedule.stages());
        EXPECT_GE(spans[action].start, input ? spans[*input].end : 0) << format_action(action);
      }
    }
  });
}

// Megatron's warm-up is 2 (p - r - 1) + (chunks - 1) p forward passes, and one more with overlap. Each of the rest has
// a backward pass beside it.
TEST(Pairing, EveryForwardPassAfterTheWarmUpIsPaired) {
  const int ranks = 4, microbatches = 16;
  const Timetable timed = time_in_pairs(schedule_for_pairs(make_schedule({"interleaved", ranks, microbatches, 2})));
  for (int rank = 0; rank < ranks; ++rank)
    EXPECT_EQ(pairs_in(timed[rank]), 2 * microbatches - (2 * (ranks - rank - 1) + ranks + 1)) << rank;
}

// DualPipeV pairs twice in each of its m - 2p + r + 1 main steps, and once in each of the p - r - 1 after them.
TEST(Pairing, DualPipeVHasAtLeastItsOwnPairs) {
  const int ranks = 4, microbatches = 20;
  const Timetable timed = time_in_pairs(schedule_for_pairs(make_schedule({"dualpipev", ranks, microbatches})));
  for (int rank = 0; rank < ranks - 1; ++rank)
    EXPECT_GE(pairs_in(timed[rank]), 2 * (microbatches - 2 * ranks + rank + 1) + ranks - rank - 1) << rank;
}

TEST(Pairing, RefusesSchedulesWithoutPairs) {
  EXPECT_THROW(schedule_for_pairs(make_schedule({"zb-h1", 2, 4})), InputError);
}

}  // namespace
}  // namespace meshwright
