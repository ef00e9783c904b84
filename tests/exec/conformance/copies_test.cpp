#include <gmock/gmock.h>

#include <cmath>

#include "model/mesh/numeric.h"
#include "tests/exec/conformance/rig.h"
#include "tests/support/property.h"

namespace meshwright::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::NanSensitiveDoubleEq;
using ::testing::Pointwise;

/// Boxes that lie one after another in two buffers, with gaps, and the pairs of elements that they join.
struct Boxes {
  Boxes(Random& random, int count) {
    while (std::ssize(axes) < count) add(random);
  }

  void add(Random& random) {
    const int grain = random.pick(std::array{1, 2, 16});
    const auto padded = [&](std::int64_t size) { return (size / grain + random.between(1, 2)) * grain; };
    const std::int64_t run = random.pick(std::array{1, 3, 16, 37, 1100});
    std::vector<std::pair<std::int64_t, std::int64_t>> places;
    from_size = padded(from_size);
    to_size = padded(to_size);
    for (int i = 0; i < run; ++i) places.emplace_back(from_size + i, to_size + i);
    std::vector<MwAxis>& own = axes.emplace_back();
    for (int depth = random.between(0, run > 100 ? 1 : 3); depth > 0; --depth) {
      const MwAxis axis{random.between(1, 5), padded(places.back().first - from_size),
                        padded(places.back().second - to_size)};
      own.insert(own.begin(), axis);
      for (std::size_t i = 0, inner = places.size(); i < inner * (axis.count - 1); ++i) {
        places.emplace_back(places[i].first + axis.from_stride, places[i].second + axis.to_stride);
      }
    }
    starts.push_back({from_size, to_size, run});
    pairs.insert(pairs.end(), places.begin(), places.end());
    from_size = places.back().first + 1;
    to_size = places.back().second + 1;
  }

  std::vector<MwMove> moves(const Tensor& from, const Tensor& to) const {
    std::vector<MwMove> made;
    for (const auto& [source, target, run] : starts) {
      const std::vector<MwAxis>& own = axes[made.size()];
      made.push_back(
          {from.part(source, 0).data, to.part(target, 0).data, run, own.data(), static_cast<int>(own.size())});
    }
    return made;
  }

  std::int64_t from_size = 0, to_size = 0;
  std::vector<std::vector<MwAxis>> axes;
  std::vector<std::array<std::int64_t, 3>> starts;
  std::vector<std::pair<std::int64_t, std::int64_t>> pairs;
};

Reals assorted(Random& random, std::int64_t count, MwDType dtype) {
  Reals values(count);
  for (double& value : values) value = random.between(-400, 400) / 4.0;
  return rounded(values, dtype);
}

/// What the interface says of one element, whose value has been cast.
double element_after(const MwCopy& copy, double value, double before) {
  return visit_dtype(static_cast<DType>(copy.to_dtype), [&]<class T>(T) {
    T result = convert<T>(value);
    if (copy.combine != MW_NO_REDUCTION)
      result = combine(static_cast<Reduction>(copy.combine), convert<T>(before), result);
    return convert<double>(scale(result, copy.multiply, copy.divide));
  });
}

TEST(Copies, StridedBoxesInAndBetweenSpaces) {
  for_all(60, [](Random& random) {
    const Rig rig;
    const Boxes boxes(random, random.pick(std::array{1, 2, 9}));
    const auto dtype = static_cast<MwDType>(random.between(0, kDTypes - 1));
    const auto space = [&] { return random.chance(0.7) ? MW_DEVICE : MW_HOST; };
    const Reals values = assorted(random, boxes.from_size, dtype);
    Reals wanted = assorted(random, boxes.to_size + 20, dtype);
    const Tensor from = rig.put(values, dtype, space()), to = rig.put(wanted, dtype, space());
    const std::vector<MwMove> moves = boxes.moves(from, to);
    MwCopy copy = plain_copy(moves, from, to);
    copy.fills = from.space == to.space && random.chance(0.25) ? 1 : 0;
    copy.fill = 1;
    rig.launch(copy, rig.stream);
    for (const auto& [source, target] : boxes.pairs) wanted[target] = copy.fills != 0 ? 1 : values[source];
    EXPECT_EQ(rig.get(to), wanted);
  });
}

TEST(Copies, EveryReductionAndScaleOfEveryType) {
  const Rig rig;
  Random random(1);
  for (int type = 0; type < kDTypes; ++type) {
    for (const MwReduction reduction : {MW_NO_REDUCTION, MW_SUM, MW_MAX, MW_MIN, MW_PROD}) {
      SCOPED_TRACE(::testing::Message() << "type " << type << ", reduction " << reduction);
      const auto dtype = static_cast<MwDType>(type);
      const Boxes boxes(random, 2);
      const Reals values = assorted(random, boxes.from_size, dtype);
      Reals wanted = assorted(random, boxes.to_size, dtype);
      const Tensor from = rig.put(values, dtype), to = rig.put(wanted, dtype);
      const std::vector<MwMove> moves = boxes.moves(from, to);
      MwCopy copy = plain_copy(moves, from, to);
      copy.combine = reduction;
      if (reduction <= MW_SUM) std::tie(copy.multiply, copy.divide) = std::pair(2, 3);
      rig.launch(copy, rig.stream);
      for (const auto& [source, target] : boxes.pairs)
        wanted[target] = element_after(copy, values[source], wanted[target]);
      ASSERT_EQ(rig.get(to), wanted);
    }
  }
}

TEST(Copies, EveryCast) {
  const Rig rig;
  const Reals edges{0, 1, -1.5, 0.3, 127, -129, 300, 449, 65519, 70000, 3e9, -1e19, 1e-7, 1e-41, 1e300, -INFINITY, NAN};
  for (int source = 0; source < kDTypes; ++source) {
    const Tensor from = rig.put(edges, static_cast<MwDType>(source));
    for (int target = 0; target < kDTypes; ++target) {
      const Tensor to = rig.put(Reals(edges.size()), static_cast<MwDType>(target));
      rig.copy(from, to, rig.stream);
      Reals wanted;
      visit_dtype(static_cast<DType>(source), [&]<class From>(From) {
        visit_dtype(static_cast<DType>(target), [&]<class To>(To) {
          for (const double edge : edges) wanted.push_back(convert<double>(convert<To>(convert<From>(edge))));
        });
      });
      ASSERT_THAT(rig.get(to), Pointwise(NanSensitiveDoubleEq(), wanted)) << source << " to " << target;
    }
  }
}

TEST(Copies, AZeroConditionSkipsTheCopy) {
  const Rig rig;
  for (int spaces = 0; spaces < 8; ++spaces) {
    const auto space = [&](int bit) { return (spaces >> bit & 1) != 0 ? MW_HOST : MW_DEVICE; };
    for (const double condition : {0.0, -2.0}) {
      const Tensor from = rig.put({1, 2}, MW_INT32, space(0)), to = rig.put({7, 8}, MW_INT32, space(1));
      // The condition gets its value in stream order, so reading it at the launch would be too early.
      const Tensor flag = rig.put({condition == 0 ? 1.0 : 0.0}, MW_FLOAT32, space(2)), value = rig.put({condition});
      must(rig.backend.delay(rig.context, 1'000'000, rig.stream));
      rig.copy(value, flag, rig.stream);
      const std::vector<MwMove> moves{{from.data, to.data, 2, nullptr, 0}};
      MwCopy copy = plain_copy(moves, from, to);
      copy.condition = reinterpret_cast<const float*>(flag.data);
      rig.launch(copy, rig.stream);
      EXPECT_EQ(rig.get(to), (condition == 0 ? Reals{7, 8} : Reals{1, 2})) << "spaces " << spaces;
    }
  }
}

TEST(Memory, IsZeroedAndAlignedAndRunsOut) {
  const Rig rig;
  void* memory = nullptr;
  for (const MwSpace space : {MW_DEVICE, MW_HOST}) {
    must(rig.backend.allocate(rig.context, space, 1001, &memory));
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(memory) % 256, 0);
    EXPECT_THAT(rig.get({static_cast<char*>(memory), 1001, MW_UINT8, space}), Each(0));
  }
  EXPECT_EQ(rig.backend.allocate(rig.context, MW_DEVICE, std::int64_t{1} << 60, &memory), MW_OUT_OF_MEMORY);
  EXPECT_THAT(rig.get(rig.put({4})), ElementsAre(4));
}

TEST(Memory, AReleaseLeavesTheStreamsReadyForTheNextPlan) {
  const Rig rig;
  if (rig.backend.release == nullptr) GTEST_SKIP() << "this back end leaves out that optional call";
  for (const double value : {1, 2}) {
    const Tensor total = rig.put({0}), copy = rig.put({0});
    rig.run("sum_squares", {rig.put(Reals(5000, value)), total.updated()}, {5000}, {1});
    rig.copy(total, copy, rig.stream);
    EXPECT_THAT(rig.get(copy), ElementsAre(5000 * value * value));
    must(rig.backend.release(rig.context));
  }
}

TEST(Streams, EventsAndHostCallsOrderAChainAcrossStreams) {
  const Rig rig;
  std::vector<Tensor> links{rig.put({1, 2, 3})};
  std::vector<MwStream*> streams;
  std::vector<MwTask*> copies;
  for (int link = 1; link <= 6; ++link) {
    links.push_back(rig.put({0, 0, 0}, MW_FLOAT32, link % 3 == 0 ? MW_HOST : MW_DEVICE));
    streams.push_back(rig.new_stream());
    const std::vector<MwMove> moves{{links[link - 1].data, links[link].data, 3, nullptr, 0}};
    copies.push_back(rig.prepare(plain_copy(moves, links[link - 1], links[link])));
  }
  MwEvent* event = rig.record(rig.stream);
  for (std::size_t link = 0; link < streams.size(); ++link) {
    must(rig.backend.stream_wait(rig.context, streams[link], event));
    // Earlier links are slower, so only the events keep a later one from going first.
    must(rig.backend.delay(rig.context, (6 - static_cast<std::int64_t>(link)) * 3'000'000, streams[link]));
    must(rig.backend.launch(rig.context, copies[link], streams[link]));
    if (links[link + 1].space == MW_HOST) {
      must(rig.backend.host_call(
          rig.context, [](void* first) { *static_cast<float*>(first) *= 10; }, links[link + 1].data, streams[link]));
    }
    event = rig.record(streams[link]);
  }
  must(rig.backend.stream_wait(rig.context, rig.stream, event));
  EXPECT_THAT(rig.get(links.back()), ElementsAre(100, 2, 3));
}

TEST(Streams, ADelayHoldsOnlyItsOwnStreamAndAnAbortEndsIt) {
  const Rig rig;
  MwStream* held = rig.new_stream();
  must(rig.backend.delay(rig.context, 3'600'000'000'000, held));
  MwEvent* never = rig.record(held);
  MwEvent* start = rig.record(rig.stream);
  must(rig.backend.delay(rig.context, 5'000'000, rig.stream));
  MwEvent* end = rig.record(rig.stream);
  rig.finish(rig.stream);
  std::int64_t nanoseconds = 0;
  must(rig.backend.elapsed(rig.context, start, end, &nanoseconds));
  EXPECT_GE(nanoseconds, 4'900'000);
  EXPECT_EQ(rig.backend.event_wait(rig.context, never, 0), MW_PENDING);
  rig.backend.abort(rig.context);
}

}  // namespace
}  // namespace meshwright::testing
