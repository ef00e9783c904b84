#include <gmock/gmock.h>
#include <sys/socket.h>

#include <csignal>
#include <deque>
#include <filesystem>

#include "sim/store/store.h"
#include "tests/exec/runtime/background.h"

namespace meshwright::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

// Short enough to wait out, and long enough for a busy machine.
const std::string kShortLimit = "2";
const Words kShortJob = {"op=all_reduce", "bytes=64KiB", "ranks=3", "--check", "--json"};
const Words kEndlessJob = {"op=all_reduce", "bytes=1MiB", "ranks=3", "--iters", "1000000"};
// A rank that is cut off stops the others in the op, or else at the barrier before it.
const char* const kWaitsForPeers = "(op 0: all_reduce|barrier before step [0-9]+,) with ranks 0-2";

class Ranks : public ::testing::Test {
 protected:
  virtual std::string backend() const { return "cpu"; }

  Words run(const Words& words, const std::string& timeout = "30") const {
    const std::string path = backend() == "cuda" ? built("lib/stand-in/libmeshwright_cuda.so") : "";
    return Words{"env",
                 "MESHWRIGHT_BACKEND_PATH=" + path,
                 built("bin/meshwright"),
                 "run",
                 "--backend",
                 backend(),
                 "--timeout",
                 timeout,
                 "--db",
                 folder_ / "runs.db"} +
           words;
  }
  Words launched(int rank, const Words& command) const {
    return Words{"RANK=" + std::to_string(rank), "WORLD_SIZE=3", "MASTER_ADDR=127.0.0.1",
                 "MASTER_PORT=" + std::to_string(port_)} +
           command;
  }
  std::vector<RunRecord> executed() const {
    return Store(folder_ / "runs.db", Store::Access::kRead).list({.mode = "executed"});
  }

  void expect_failure(Background& process, const ::testing::Matcher<std::string>& message) const {
    const Finished end = process.finish();
    EXPECT_EQ(end.status, 3) << end.err;
    EXPECT_THAT(end.err, message);
    EXPECT_TRUE(process.leaves_nothing());
    ASSERT_EQ(executed().size(), 1);
    EXPECT_THAT(executed()[0].failure, message);
  }

  static bool has_namespaces() {
    return Background({"bash", "tests/exec/runtime/two_hosts.sh", "keep", "true"}).finish().status == 0;
  }
  static Words on_two_hosts(const std::string& cable, const Words& command) {
    return Words{"bash", "tests/exec/runtime/two_hosts.sh", cable} + command;
  }

  TemporaryFolder folder_;
  int port_ = free_port();
};

class Faults : public Ranks, public ::testing::WithParamInterface<std::string> {
  std::string backend() const override { return GetParam(); }
};

INSTANTIATE_TEST_SUITE_P(On, Faults, ::testing::Values("cpu", "cuda"), [](const auto& test) { return test.param; });

TEST_P(Faults, AKilledRankIsNamed) {
  Background job(run(kEndlessJob));
  ASSERT_TRUE(job.wait_for("step "));
  kill(job.rank_process(1), SIGKILL);
  expect_failure(job, AllOf(HasSubstr("rank 1 was killed by signal 9"), ContainsRegex(kWaitsForPeers)));
}

TEST_P(Faults, AStoppedRankIsNamedAndEnded) {
  Background job(run(kEndlessJob, kShortLimit));
  ASSERT_TRUE(job.wait_for("step "));
  kill(job.rank_process(2), SIGSTOP);
  expect_failure(
      job, AllOf(ContainsRegex("rank 2 has not been heard for .*: it is stopped"), ContainsRegex(kWaitsForPeers)));
}

TEST_P(Faults, CtrlCEndsAllRanks) {
  Background job(run(kEndlessJob));
  ASSERT_TRUE(job.wait_for("step "));
  kill(-job.id(), SIGINT);
  expect_failure(job, AllOf(HasSubstr("interrupted by Ctrl-C"), ContainsRegex("ranks? 0.*: .*step")));
}

TEST_P(Faults, RanksDoNotOutliveAKilledParent) {
  Background job(run(kEndlessJob));
  ASSERT_TRUE(job.wait_for("step "));
  ASSERT_EQ(job.processes().size(), 4);
  kill(job.id(), SIGKILL);
  EXPECT_TRUE(job.leaves_nothing());
}

TEST_P(Faults, ARankOutOfMemoryIsNamed) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer cannot start under a limit on the address space";
#endif
  const Words job = run({"shape=[201326592]", "src.mesh=[2]", "dst.mesh=[2]", "src.placements=R", "dst.placements=R"});
  Background first(launched(0, job)), second(launched(1, job));
  Background third(launched(2, Words{"prlimit", "--as=700000000"} + job));
  expect_failure(first, AllOf(ContainsRegex("rank 2 on .* failed: out of memory"), HasSubstr("rank 2: allocating")));
  EXPECT_EQ(second.finish().status, 3);
  EXPECT_EQ(third.finish().status, 3);
}

TEST_P(Faults, ARankThatNeverStartsIsNamed) {
  Background third(launched(2, run(kShortJob))), first(launched(0, run(kShortJob, kShortLimit)));
  expect_failure(first, HasSubstr("rank 1 never came"));
  const Finished end = third.finish();
  EXPECT_EQ(end.status, 3);
  EXPECT_THAT(end.err, HasSubstr("rank 1 never came"));
}

TEST_P(Faults, LaunchedRanksEndWhenRankZeroIsKilled) {
  Background first(launched(0, run(kEndlessJob))), second(launched(1, run(kEndlessJob))),
      third(launched(2, run(kEndlessJob)));
  ASSERT_TRUE(first.wait_for("step "));
  kill(first.id(), SIGKILL);
  for (Background* other : {&second, &third}) {
    const Finished end = other->finish();
    EXPECT_EQ(end.status, 3);
    EXPECT_THAT(end.err, HasSubstr("rank 0 went away"));
  }
  EXPECT_TRUE(first.leaves_nothing());
}

TEST_P(Faults, ACutLinkEndsBothSides) {
  if (!has_namespaces()) GTEST_SKIP() << "this system does not allow user, network and time namespaces";
  Background job(on_two_hosts("cut", run(kEndlessJob + Words{"--meet", "10.77.0.1:4000"}, kShortLimit)));
  expect_failure(job, AllOf(ContainsRegex("rank 2 on beta has not been heard .* cut"), ContainsRegex(kWaitsForPeers)));
  EXPECT_THAT(job.finish().err, AllOf(HasSubstr("rank 0 has not been heard"), HasSubstr("statuses: 3 3 3")));
}

TEST_F(Ranks, ARankThatAnswersButGetsNoFurtherEndsTheRun) {
  Background job({"MESHWRIGHT_BACKEND_PATH=" + built("lib/test-plug-in"), "ACME_FAULT=stall", built("bin/meshwright"),
                  "run", "op=all_reduce", "bytes=1KiB", "ranks=2", "--timeout", kShortLimit, "--db",
                  folder_ / "runs.db"});
  expect_failure(job, AllOf(HasSubstr("no rank got any further"), HasSubstr("op 0: all_reduce with ranks 0-1")));
}

TEST_P(Faults, TwoHostsMeetThroughAFolderAndShareOneTimeline) {
  if (!has_namespaces()) GTEST_SKIP() << "this system does not allow user, network and time namespaces";
  const TemporaryFolder meeting;
  const Finished end = Background(on_two_hosts("keep", run(kShortJob + Words{"--meet", meeting.path()}))).finish();
  ASSERT_THAT(end.err, HasSubstr("statuses: 0 0 0"));
  EXPECT_EQ(end.json()["check"].text(), "passed");
  EXPECT_TRUE(std::filesystem::is_empty(meeting.path()));
  const Trace trace = Store(folder_ / "runs.db", Store::Access::kRead).trace(end.json()["run_id"].integer());
  ASSERT_EQ(trace.classes.size(), 3);
  EXPECT_EQ(trace.classes[1].host, "alpha");
  EXPECT_EQ(trace.classes[2].host, "beta");
  // The clocks are a day apart.
  for (const RankTrace& rank : trace.classes) EXPECT_LT(rank.start[0], 10'000'000'000);
}

TEST_F(Ranks, StraysAreTurnedAwayAndDisturbNothing) {
  Background first(launched(0, run(kShortJob))), second(launched(1, run(kShortJob)));
  const Finished other_job = Background(launched(2, run({"op=all_reduce", "bytes=1KiB", "ranks=3"}))).finish();
  EXPECT_EQ(other_job.status, 2);
  EXPECT_THAT(other_job.err, HasSubstr("another job"));
  const Finished other_launch = Background(Words{"TORCHELASTIC_RUN_ID=other"} + launched(2, run(kShortJob))).finish();
  EXPECT_THAT(other_launch.err, HasSubstr("another launch"));

  std::deque<Descriptor> strays;
  for (const std::string& text :
       Words{"", "GET / HTTP/1.1\r\n\r\n", std::string(5000, 'x'), "meshwright\n", "meshwright 0.0.0/0 a b 3 2\n"}) {
    strays.push_back(connect_to({"127.0.0.1", port_}, std::chrono::seconds(10)));
    send(strays.back().number(), text.data(), text.size(), MSG_NOSIGNAL);
  }
  char answer[256] = "";
  ASSERT_TRUE(wait_readable(strays.back(), std::chrono::seconds(20)));
  recv(strays.back().number(), answer, sizeof answer - 1, 0);
  EXPECT_THAT(answer, HasSubstr("it is version 0.0.0/0"));

  const Finished third = Background(launched(2, run(kShortJob))).finish();
  EXPECT_EQ(third.status, 0) << third.err;
  EXPECT_EQ(third.out, "");
  EXPECT_EQ(second.finish().status, 0);
  EXPECT_EQ(first.finish().json()["check"].text(), "passed");
  EXPECT_EQ(executed().size(), 1);
}

TEST_F(Ranks, MpirunNeedsNoFlags) {
  if (Background({"mpirun", "--version"}).finish().status != 0) GTEST_SKIP() << "Open MPI is not installed";
  const Words mpirun = {"mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo", "-n"};
  const Finished spare = Background(mpirun + Words{"4"} + run(kShortJob)).finish();
  ASSERT_EQ(spare.status, 0) << spare.err;
  EXPECT_EQ(spare.json()["check"].text(), "passed");
  const Finished few = Background(mpirun + Words{"2"} + run(kShortJob)).finish();
  EXPECT_EQ(few.status, 2);
  EXPECT_THAT(few.err, HasSubstr("the job has 3 ranks, but mpirun started 2"));
  EXPECT_EQ(executed().size(), 1);
}

}  // namespace
}  // namespace meshwright::testing
