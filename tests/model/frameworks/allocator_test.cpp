#include <gmock/gmock.h>

#include "model/training/allocator/caching_allocator.h"
#include "model/training/allocator/replay.h"
#include "model/training/op_list.h"
#include "tests/support/property.h"

namespace meshwright {
namespace {

constexpr std::int64_t kMiB = 1 << 20, kPlenty = std::int64_t{1} << 40;

TEST(CachingAllocator, RoundsToPyTorchsSegments) {
  for (const auto& [bytes, reserved] :
       {std::pair{std::int64_t{1}, 2}, {kMiB, 2}, {kMiB + 1, 20}, {10 * kMiB, 10}, {11 * kMiB, 12}}) {
    CachingAllocator allocator(false, kPlenty);
    allocator.allocate(bytes, 0);
    EXPECT_EQ(allocator.reserved(), reserved * kMiB) << bytes;
  }
}

TEST(CachingAllocator, OnlyAnExpandableSegmentJoinsWhatWasAllocatedApart) {
  for (const bool expandable : {false, true}) {
    CachingAllocator allocator(expandable, kPlenty);
    for (const auto block : {allocator.allocate(100 * kMiB, 0), allocator.allocate(100 * kMiB, 0)})
      allocator.free(block);
    allocator.free(allocator.allocate(200 * kMiB, 0));
    EXPECT_EQ(allocator.reserved(), (expandable ? 200 : 400) * kMiB);
    allocator.allocate(100 * kMiB, 1);
    EXPECT_EQ(allocator.reserved(), (expandable ? 300 : 500) * kMiB) << "another stream has another pool";
  }
}

TEST(CachingAllocator, ABlockInUseHoldsItsWholeFixedSegment) {
  for (const bool expandable : {false, true}) {
    CachingAllocator allocator(expandable, 300 * kMiB);
    allocator.free(allocator.allocate(200 * kMiB, 0));
    allocator.allocate(20 * kMiB, 0);
    allocator.allocate(200 * kMiB, 1);
    EXPECT_EQ(allocator.most_reserved(), (expandable ? 220 : 400) * kMiB);
  }
}

TEST(CachingAllocator, ReservesWhatIsLiveAndCanGiveAllBack) {
  testing::for_all(200, [](testing::Random& random) {
    const std::int64_t capacity = random.between(100, 2000) * kMiB;
    CachingAllocator allocator(random.chance(), capacity);
    std::vector<std::pair<CachingAllocator::BlockId, std::int64_t>> live;
    std::int64_t total = 0;
    for (int step = 0; step < 300 || !live.empty(); ++step) {
      if (step < 300 && (live.empty() || random.chance())) {
        const std::int64_t bytes = random.between(1, 1 << random.between(1, 27));
        live.emplace_back(allocator.allocate(bytes, random.between(0, 2)), bytes);
        total += bytes;
      } else {
        std::swap(live[random.between(0, static_cast<int>(live.size()) - 1)], live.back());
        allocator.free(live.back().first);
        total -= live.back().second;
        live.pop_back();
      }
      ASSERT_GE(allocator.reserved(), total);
    }
    allocator.allocate(4000 * kMiB, 3);
    EXPECT_EQ(allocator.reserved(), 4000 * kMiB);
  });
}

TEST(Replay, TakesPackedTensorsApart) {
  Program program;
  training::OpList list(program, Section::kStep);
  program.add_buffer({"weights", 1000 * kMiB, BufferKind::kParameter, Lifetime::kPersistent});
  const Address saved = list.temporary("saved", 200 * kMiB, BufferKind::kActivation);
  const auto touch = [&](Address at, std::int64_t bytes) { list.add({training::zero_fill(at, bytes, DType::kUInt8)}); };
  for (const std::int64_t half : {0, 1, 1, 0}) touch(saved + half * 100 * kMiB, 100 * kMiB);
  touch(list.temporary("logits", 160 * kMiB, BufferKind::kActivation), 160 * kMiB);
  EXPECT_EQ(replay_allocations(program, false, kPlenty), 1360 * kMiB);
  // The cache is emptied for the logits. In the next step, one half takes their segment.
  EXPECT_EQ(replay_allocations(program, false, 1300 * kMiB), 1260 * kMiB);
  EXPECT_EQ(replay_allocations(program, true, kPlenty), 1200 * kMiB);
}

}  // namespace
}  // namespace meshwright
