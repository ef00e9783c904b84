#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>

#include "exec/runtime/checkpoint/digests.h"
#include "exec/runtime/checkpoint/save.h"
#include "model/base/document.h"
#include "model/plan/traffic.h"
#include "model/plan/verify.h"
#include "sim/predict/planning.h"
#include "sim/predict/prediction.h"
#include "tests/support/checkpoints.h"
#include "tests/support/errors.h"
#include "tests/support/property.h"
#include "tests/support/temporary_folder.h"

namespace meshwright::testing {
namespace {

using ::testing::Each;
using ::testing::IsEmpty;
using enum CheckpointFormat;

Planned planned_load(const std::string& checkpoint, const std::string& keys) {
  Value job = parse_document(keys, {"job", ""});
  job.set("checkpoint", checkpoint);
  Planned planned = plan_on_cluster(job);
  EXPECT_EQ(find_fault(planned.plan), std::nullopt);
  return planned;
}

struct Read {
  Rank rank;
  std::string file;
  Interval range;
};

std::vector<Read> reads_of(const Plan& plan) {
  std::vector<Read> reads;
  for (Rank rank = 0; rank < plan.ranks(); ++rank) {
    for (const Op& op : plan.program_of(rank).ops()) {
      const auto* access = std::get_if<FileAccess>(&op.action);
      for (const auto& range : access != nullptr ? access->ranges : std::vector<FileAccess::Range>{}) {
        reads.push_back(
            {rank, std::filesystem::path(plan.files[access->file]).filename(), {range.file_offset, range.bytes}});
      }
    }
  }
  return reads;
}

void expect_each_byte_read_once(const Plan& plan) {
  std::vector<Read> reads = reads_of(plan);
  std::sort(reads.begin(), reads.end(),
            [](const Read& a, const Read& b) { return std::tie(a.file, a.range) < std::tie(b.file, b.range); });
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < reads.size(); ++i) {
    bytes += reads[i].range.size;
    EXPECT_TRUE(i == 0 || reads[i - 1].file != reads[i].file || reads[i - 1].range.end() <= reads[i].range.start);
  }
  EXPECT_EQ(bytes, plan.description.value()["needed_bytes"].integer());
}

/// 48 MiB in eight tensors, cut by rows into four files.
class LargeLoad : public ::testing::Test {
 protected:
  static constexpr std::int64_t kBytes = 48 << 20;

  static void SetUpTestSuite() {
    scratch = new TemporaryFolder;
    std::vector<PatternedTensor> tensors;
    for (int i = 0; i < 8; ++i) tensors.push_back({"w" + std::to_string(i), {768, 1024}, DType::kFloat64});
    write_patterned(*scratch / "whole.safetensors", tensors);
    convert(*scratch / "whole.safetensors", *scratch / "dcp", kTorch, "{mesh: 4, dst: S0}");
  }
  static void TearDownTestSuite() { delete scratch; }
  static Planned load(const std::string& keys) { return planned_load(*scratch / "dcp", keys); }

  static std::vector<double> shares_read(const Plan& plan) {
    std::vector<double> shares(plan.ranks());
    for (const Read& read : reads_of(plan)) shares[read.rank] += static_cast<double>(read.range.size) / kBytes;
    return shares;
  }

  static inline TemporaryFolder* scratch = nullptr;
};

TEST_F(LargeLoad, OnASharedDiskRanksReadTheirOwnRowsAndSendNothing) {
  const Plan plan = load("{mesh: 3, dst: S0}").plan;
  expect_each_byte_read_once(plan);
  EXPECT_THAT(received_bytes(plan), Each(0));
  EXPECT_EQ(plan.description.value()["scratch_bytes"].integer(), 0);
}

TEST_F(LargeLoad, ReplicasShareTheReadingAndReceiveOnlyTheRest) {
  const Plan plan = load("{mesh: 3, dst: R}").plan;
  expect_each_byte_read_once(plan);
  EXPECT_THAT(shares_read(plan), Each(::testing::DoubleNear(1.0 / 3, 0.01)));
  for (const Rank rank : {0, 1, 2})
    EXPECT_EQ(received_bytes(plan)[rank] + plan.description.value()["read_bytes_by_rank"].items()[rank].integer(),
              kBytes);
}

TEST_F(LargeLoad, ReadingIsAsEvenAsVisibilityAllows) {
  // Rank 4 is outside the destination, and alone sees half. The other half is best shared by four, which takes
  // ranks 2 and 3 leaving file 0 to ranks 0 and 1.
  const Plan plan = load("{mesh: 4, dst: S1, visible: {0-3: __0_*, 2-3: __1_*, 4: [__2_*, __3_*]}}").plan;
  expect_each_byte_read_once(plan);
  const std::vector<double> shares = shares_read(plan);
  for (const Rank rank : {0, 1, 2, 3}) EXPECT_NEAR(shares[rank], 0.125, 0.01);
  EXPECT_EQ(shares[4], 0.5);
  EXPECT_EQ(received_bytes(plan)[4], 0);
  for (const Read& read : reads_of(plan)) {
    EXPECT_TRUE(read.file[2] == '0'   ? read.rank < 4
                : read.file[2] == '1' ? read.rank / 2 == 1
                                      : read.rank == 4)
        << read.rank << read.file;
  }
}

TEST_F(LargeLoad, OffloadMovesTheStagingToTheHost) {
  const Value plain = load("{mesh: 2, dst: R}").plan.description.value(),
              offloaded = load("{mesh: 2, dst: R, offload: true}").plan.description.value();
  EXPECT_LT(offloaded["scratch_bytes"].integer() * 2, plain["scratch_bytes"].integer());
  EXPECT_GT(offloaded["host_scratch_bytes"].integer(), plain["host_scratch_bytes"].integer() * 2);
  EXPECT_LE(
      load("{mesh: 2, dst: S1, offload: true, max_scratch: 1MiB}").plan.description.value()["scratch_bytes"].integer(),
      1 << 20);
}

TEST_F(LargeLoad, ReadsUploadsAndSendsOverlap) {
  // One rank reads all for another, and each of the three stages would take 1 s alone.
  const Planned planned =
      load(fmt::format("{{mesh: [1], dst: R, visible: {{0: '*'}}, cluster: {{preset: ideal, disk: {{read: "
                       "{0}}}, pcie: {{bandwidth: {0}}}, nic: {{bandwidth: {0}}}}}}}",
                       kBytes));
  const double seconds = predict(planned.plan, planned.cluster).simulation.time_s;
  EXPECT_GT(seconds, 1);
  EXPECT_LT(seconds, 1.3);
}

TEST_F(LargeLoad, OnlyAFileThatIsNeededMustBeSeen) {
  EXPECT_THAT(error_of([] { load("{mesh: 2, dst: R, visible: {0-1: [__0_*, __1_*, __2_*]}}"); }),
              Mentions("no rank can see __3_0.distcp", "w0"));
  EXPECT_THAT(error_of([] { load("tensors: [w0]"); }), Mentions("dst", "missing for w0"));
  EXPECT_EQ(planned_load(checkpoint_fixture("hf"), "{mesh: 2, dst: R, tensors: [a], visible: {0: model-00001*}}")
                .plan.tensors.size(),
            1);
}

std::string random_layout(Random& random, const std::string& mesh, int dims) {
  const auto placement = [&]() -> std::string {
    if (dims == 0 || random.chance(0.25)) return "R";
    return fmt::format("'Shard({}, split_factor={})'", random.between(0, dims - 1), random.chance(0.2) ? 2 : 1);
  };
  const std::string first = placement();
  return fmt::format("{{mesh: {}, placements: [{}]}}", mesh, mesh == "2x2" ? first + ", " + placement() : first);
}

std::string random_layouts(Random& random, const std::vector<PatternedTensor>& tensors) {
  const std::vector<std::string> meshes = {"1", "2", "3", "2x2", "[3, 1]"};
  std::string rules;
  for (const PatternedTensor& tensor : tensors) {
    rules += fmt::format("{{name: {}, dst: {}}}, ", tensor.name,
                         random_layout(random, random.pick(meshes), static_cast<int>(tensor.shape.size())));
  }
  return "tensors: [" + rules + "]";
}

/// Runs the load on real ranks, checks it against the source, saves it, and checks that against the pattern.
void run_and_save(Session& session, const Plan& plan, const std::string& saved, CheckpointFormat format) {
  RunOptions options{.steps = 1, .warm_ups = 0, .check = true};
  add_save(plan, {saved, {format}}, nullptr, options);
  const Measurement measured = session.run(plan, options);
  ASSERT_TRUE(measured.check.has_value());
  EXPECT_EQ(measured.check->wrong, 0) << measured.check->first_wrong;
  EXPECT_EQ(open_checkpoint(saved).tensors.size(), plan.tensors.size());
  EXPECT_THAT(tensors_off_pattern(saved), IsEmpty());
}

TEST(Load, AnyLayoutLoadsIntoAnyOtherAndSaves) {
  Session session({.backend = "cpu"});
  for_all(16, [&](Random& random) {
    const TemporaryFolder scratch;
    std::vector<PatternedTensor> tensors;
    for (const DType dtype : {DType::kFloat32, DType::kBFloat16, DType::kInt8, DType::kInt64}) {
      Shape shape(random.between(0, 3));
      for (std::int64_t& size : shape) size = random.between(1, 14);
      tensors.push_back({"t" + std::string(name_of(dtype)), shape, dtype});
    }
    write_patterned(scratch / "whole.safetensors", tensors);
    convert(scratch / "whole.safetensors", scratch / "cut", random.chance() ? kTorch : kPaddle,
            random_layouts(random, tensors));
    std::string keys = random_layouts(random, tensors) + fmt::format("\noffload: {}", random.chance());
    if (random.chance()) keys += "\nmax_scratch: 4KiB";
    if (random.chance()) keys += "\ndtype: float16";
    if (random.chance()) keys += "\nvisible: {0-1: ['0_*', '__0_*'], 3: '*'}";
    SCOPED_TRACE(keys);
    const Plan plan = planned_load(scratch / "cut", keys).plan;
    expect_each_byte_read_once(plan);
    run_and_save(session, plan, scratch / "saved", random.pick(std::vector{kHuggingFace, kTorch, kPaddle}));
  });
}

TEST(Load, TransposedChunksFlatRangesAndRenamedTensorsArriveInOrder) {
  Session session({.backend = "cpu"});
  const TemporaryFolder scratch;
  for (const char* fixture : {"dcp", "paddle-flat"}) {
    // Names keep their length, and so their pattern.
    const Plan plan =
        planned_load(checkpoint_fixture(fixture), "{mesh: 3, dst: S0, rename: {'model.*': 'MODEL.*'}}").plan;
    run_and_save(session, plan, scratch / fixture, kTorch);
  }
  EXPECT_EQ(open_checkpoint(scratch / "dcp").items.size(), 2);
}

TEST(Load, TheCheckByDigestsSeesAMisplacedRead) {
  Session session({.backend = "cpu"});
  Plan plan = planned_load(checkpoint_fixture("dcp"), "{mesh: 2, dst: S0, dtype: bfloat16}").plan;
  LocalFolder folder(checkpoint_fixture("dcp"));
  const RunOptions options{.steps = 1, .warm_ups = 0, .check = true, .checker = digest_check_request(plan, folder)};
  EXPECT_EQ(session.run(plan, options).check.value_or(CheckResult{.wrong = -1}).wrong, 0);
  std::get<FileAccess>(plan.programs[1].ops()[0].action).ranges[0].file_offset += 8;
  EXPECT_THAT(session.run(plan, options).check.value_or(CheckResult{}).first_wrong, Mentions("differs from the files"));
}

}  // namespace
}  // namespace meshwright::testing
