#include <gmock/gmock.h>

#include "exec/launch/cores.h"
#include "tests/exec/runtime/background.h"

namespace meshwright::testing {
namespace {

Finished on_stand_in(const Words& words, const Words& variables = {}) {
  return run_meshwright(Words{"run", "--backend", "cuda", "--no-store", "--json"} + words, "",
                        variables + Words{"MESHWRIGHT_BACKEND_PATH=" + built("lib/stand-in")});
}

// The stand-in refuses a time that is taken across a first connection or the start of cuBLAS.
TEST(Timing, NoFirstUseFallsInATrainingStep) {
  const Finished end = on_stand_in({"tiny-training", "--iters", "1"});
  EXPECT_EQ(end.status, 0) << end.err;
}

TEST(Timing, ARunOfCollectivesCountsAsOne) {
  const Finished end = on_stand_in({"op=all_gather", "ranks=2", "bytes=[8,4KiB]", "--iters", "1", "--check"});
  ASSERT_EQ(end.status, 0) << end.err;
  EXPECT_EQ(end.json()["recv_bytes"].integer(), (8 + 4096) / 2);
  EXPECT_EQ(end.json()["results"].size(), 2);
}

TEST(Fit, LeavesRoomForNccl) {
  const Finished end = on_stand_in({"op=all_reduce", "ranks=2", "bytes=8"}, {"MESHWRIGHT_STAND_IN_MEMORY=300000000"});
  EXPECT_EQ(end.status, 3);
  EXPECT_THAT(end.err, ::testing::HasSubstr("and about 428 MiB for NCCL and cuBLAS"));
}

TEST(Cores, AreDividedOnlyAmongTheRanksThatMayUseThem) {
  const std::vector<Cores> bound = {{0, 1}, {2, 3}}, by_socket = {{0, 1}, {0, 1}, {2, 3}}, unknown(4);
  EXPECT_EQ(ranks_sharing(bound[0], bound), 1);
  EXPECT_EQ(ranks_sharing(by_socket[0], by_socket), 2);
  EXPECT_EQ(ranks_sharing(unknown[0], unknown), 4);
}

}  // namespace
}  // namespace meshwright::testing
