#include "sim/store/store.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <functional>
#include <thread>

#include "model/base/document.h"
#include "model/base/files.h"
#include "sim/store/export.h"
#include "sim/store/run_summary.h"
#include "tests/support/errors.h"
#include "tests/support/property.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {
namespace {

namespace fs = std::filesystem;
constexpr auto kRead = Store::Access::kRead;
constexpr auto kWrite = Store::Access::kWrite;

RunRecord record(const std::string& name) {
  return {.mode = "simulated", .name = name, .time_s = 0.5, .job = Value::map({{"name", name}})};
}

Trace noisy_trace(int ops) {
  Random random(ops);
  Trace trace{{{.ranks = {0, 2}, .host = "node-1"}}};
  for (int op = 0; op < ops; ++op) trace.classes[0].start.push_back(static_cast<Nanoseconds>(random.engine()() >> 8));
  return trace;
}

// The child's status is 0 if `work` returns true.
pid_t in_child(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child != 0) return child;
  bool succeeded = false;
  const std::string error = error_of<std::exception>([&] { succeeded = work(); });
  if (!succeeded) fmt::print(stderr, "child: {}\n", error);
  _exit(succeeded ? 0 : 1);
}

int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

class StoreTest : public ::testing::Test {
 protected:
  // SQLite keeps its user version at byte 60 of the file and its application id at byte 68, big-endian.
  void patch_header(int offset, char byte) const { std::fstream(path).seekp(offset + 3).put(byte); }

  TemporaryFolder folder;
  std::string path = folder / "runs é?.db";
};

TEST_F(StoreTest, GivesBackWhatItWasGiven) {
  const std::string name = "x'); DROP TABLE runs; --";
  const Plan plan{.kind = "test", .programs = {{}}, .program_of_rank = {0, 0, 0}};
  const Trace trace = noisy_trace(100);
  const RunId id = Store(path, kWrite).add(record(name), &plan, &trace);
  const Store store(path, kRead);
  EXPECT_EQ(store.get(id).job, record(name).job);
  EXPECT_EQ(store.list({.name = name}).size(), 1);
  EXPECT_EQ(store.plan(id).value_or(Plan{}).ranks(), 3);
  EXPECT_EQ(store.trace(id).classes.at(0).start, trace.classes[0].start);
  EXPECT_EQ(store.find("last").id, id);
  EXPECT_THAT(error_of([&] { store.get(id + 1); }), Mentions(path, "no run 2"));
}

TEST_F(StoreTest, ReadingCreatesNothing) {
  EXPECT_TRUE(Store(path, kRead).list().empty());
  EXPECT_FALSE(fs::exists(path));
}

TEST_F(StoreTest, KeepsEveryRunOfManyWritersAtOnce) {
  std::vector<pid_t> writers(12);
  for (pid_t& writer : writers) {
    writer = in_child([&] {
      for (int i = 0; i < 10; ++i) Store(path, kWrite).add(record("one of many"));
      return true;
    });
  }
  for (const pid_t writer : writers) EXPECT_EQ(status_of(writer), 0);
  EXPECT_EQ(Store(path, kRead).list().size(), 120);
}

TEST_F(StoreTest, AKilledWriterLeavesOnlyWholeRuns) {
  const Trace trace = noisy_trace(20'000);
  Store(path, kWrite).add(record("before"), nullptr, &trace);
  for (int round = 0; round < 8; ++round) {
    const pid_t writer = in_child([&]() -> bool {
      for (Store store(path, kWrite);;) store.add(record("doomed"), nullptr, &trace);
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(5 + 3 * round));
    kill(writer, SIGKILL);
    EXPECT_TRUE(WIFSIGNALED(status_of(writer)));
  }
  const Store store(path, kRead);
  EXPECT_EQ(store.list().back().name, "before");
  for (const RunRecord& run : store.list()) EXPECT_EQ(store.trace(run.id).classes.at(0).start, trace.classes[0].start);
}

TEST_F(StoreTest, AFullDiskIsAnErrorThatLosesNothing) {
  Store(path, kWrite).add(record("before"));
  const Trace trace = noisy_trace(200'000);
  const pid_t writer = in_child([&] {
    const rlimit limit{256 << 10, 256 << 10};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &limit);
    return error_of<RunError>([&] { Store(path, kWrite).add(record("big"), nullptr, &trace); }).find("disk is full") !=
           std::string::npos;
  });
  EXPECT_EQ(status_of(writer), 0);
  EXPECT_EQ(Store(path, kRead).list().size(), 1);
}

TEST_F(StoreTest, AReadOnlyFileCanBeReadAndSaysWhyItCannotBeWritten) {
  Store(path, kWrite).add(record("before"));
  fs::permissions(path, fs::perms{0444});
  fs::permissions(folder.path(), fs::perms{0555});
  const pid_t user = in_child([&] {
    constexpr uid_t kNobody = 65534;
    if (geteuid() == 0 && setuid(kNobody) != 0) return false;
    return Store(path, kRead).list().size() == 1 &&
           error_of([&] { Store(path, kWrite); }).find("read-only") != std::string::npos;
  });
  EXPECT_EQ(status_of(user), 0);
  fs::permissions(folder.path(), fs::perms::owner_all);
}

TEST_F(StoreTest, LeavesFilesThatItCannotUseAsTheyAre) {
  const auto refusal = [&] {
    const std::string before = read_file(path);
    std::string error = error_of([&] { Store(path, kWrite); });
    EXPECT_EQ(read_file(path), before);
    return error;
  };
  Store(path, kWrite).add(record("before"));
  patch_header(60, 99);
  EXPECT_THAT(refusal(), Mentions(path, "newer"));
  patch_header(68, 1);
  EXPECT_THAT(refusal(), Mentions(path, "another program's"));
  write_file(path, std::string(2000, 'x'));
  EXPECT_THAT(refusal(), Mentions(path, "not a run database"));
}

TEST_F(StoreTest, MergingTwiceAddsEachRunOnceAndKeepsItsPrediction) {
  const Trace trace = noisy_trace(10);
  Store cluster(folder / "cluster.db", kWrite);
  RunRecord measured = record("measured");
  measured.prediction_id = cluster.add(record("predicted"));
  cluster.add(measured, nullptr, &trace);
  Store laptop(path, kWrite);
  laptop.add(record("local"));
  EXPECT_EQ(laptop.merge(folder / "cluster.db"), 2);
  EXPECT_EQ(laptop.merge(folder / "cluster.db"), 0);
  const RunRecord merged = laptop.list({.name = "measured"}).at(0);
  EXPECT_EQ(laptop.get(merged.prediction_id.value_or(0)).name, "predicted");
  EXPECT_EQ(laptop.trace(merged.id).classes.at(0).start, trace.classes[0].start);
}

TEST_F(StoreTest, DeletesAllOfTheRunsOrNone) {
  Store store(path, kWrite);
  const RunId id = store.add(record("a"));
  EXPECT_THAT(error_of([&] { store.remove({id, 77}); }), Mentions("no run 77"));
  EXPECT_EQ(store.list().size(), 1);
  store.remove({id});
  EXPECT_GT(store.add(record("b")), id);
  EXPECT_EQ(store.list().size(), 1);
}

TEST(RunSummary, TakesTheKeysThatARunHasAndRefusesAWrongType) {
  RunRecord run{.id = 7,
                .summary = parse_json(R"({"fits": false, "later_key": 1, "results": [{"op": null, "bytes": 8}]})", {})};
  add_marks(run, {.suite = "nightly"});
  const RunSummary summary = read_summary(run);
  EXPECT_EQ(summary.fits, false);
  EXPECT_EQ(summary.peak_bytes, std::nullopt);
  EXPECT_EQ(summary.results.at(0).bytes, 8);
  EXPECT_EQ(summary.marks.suite, "nightly");
  EXPECT_FALSE(run.summary.contains("failed_baseline"));
  run.summary.set("peak_bytes", "plenty");
  EXPECT_THAT(error_of([&] { read_summary(run); }), Mentions("run 7.peak_bytes"));
}

TEST(Export, NamesStayTextInASpreadsheet) {
  EXPECT_THAT(runs_to_csv({record("=1+1, \"x\"")}), Mentions(R"(,"'=1+1, ""x""",)"));
}

}  // namespace
}  // namespace meshwright::testing
