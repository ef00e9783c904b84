#include "tests/exec/conformance/ranks.h"

#include <gmock/gmock.h>

#include <cmath>

#include "model/mesh/dtype.h"

namespace meshwright::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

/// Small, so that every type holds each partial result of up to four terms exactly, in any order.
double term(int position, std::int64_t index, MwDType dtype) {
  const auto value = static_cast<double>((index * 7 + index / 5 * (position + 1) + position) % 3);
  return dtype == MW_BOOL ? std::min(value, 1.0) : dtype == MW_UINT8 ? value : value - position % 2;
}

double reduced(const MwCollective& op, int members, std::int64_t index) {
  double result = term(0, index, op.dtype);
  for (int position = 1; position < members; ++position) {
    const double next = term(position, index, op.dtype);
    result = op.reduction == MW_MAX    ? std::max(result, next)
             : op.reduction == MW_MIN  ? std::min(result, next)
             : op.reduction == MW_PROD ? result * next
                                       : result + next;
  }
  return op.reduction == MW_AVG ? result / members : result;
}

Reals expected(const MwCollective& op, int position, int members) {
  const std::int64_t part = op.count / members;
  Reals values(op.kind == MW_REDUCE_SCATTER ? part : op.count);
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = op.kind == MW_ALL_GATHER   ? term(static_cast<int>(i / part), i, op.dtype)
                : op.kind == MW_ALL_TO_ALL ? term(static_cast<int>(i / part), position * part + i % part, op.dtype)
                : op.kind == MW_BROADCAST
                    ? term(op.root, i, op.dtype)
                    : reduced(op, members, (op.kind == MW_REDUCE_SCATTER ? position * part : 0) + i);
  }
  return rounded(values, op.dtype);
}

void check_collective(const Rank& rank, MwCommunicator* communicator, int position, int members, MwCollective op,
                      bool in_place) {
  SCOPED_TRACE(::testing::Message() << "kind " << op.kind << ", type " << op.dtype << ", reduction " << op.reduction
                                    << ", count " << op.count << ", members " << members << ", in place " << in_place);
  Reals given(op.count);
  for (std::int64_t i = 0; i < op.count; ++i) given[i] = term(position, i, op.dtype);
  const Tensor input = rank.put(given, op.dtype), output = in_place ? input : rank.put(Reals(op.count, 1), op.dtype);
  const auto own_part = [&](const Tensor& whole) {
    return whole.part(op.count / members * position, op.count / members);
  };
  const Tensor result = op.kind == MW_REDUCE_SCATTER ? own_part(output) : output;
  const bool sends = op.kind != MW_BROADCAST || position == op.root;
  const bool receives = op.kind != MW_REDUCE || position == op.root;
  op.from = sends ? (op.kind == MW_ALL_GATHER ? own_part(input) : input).data : nullptr;
  op.to = receives ? result.data : nullptr;
  must(rank.backend.collective(rank.context, communicator, &op, rank.stream));
  const Reals got = rank.get(result);
  EXPECT_TRUE(!receives || got == expected(op, position, members)) << ::testing::PrintToString(got);
}

TEST(Ranks, EveryCollectiveOfEveryTypeAndReduction) {
  on_ranks(3, [](Rank& rank) {
    for (const std::vector<int>& members : {std::vector{2, 0, 1}, {1, 0}, {2}}) {
      MwCommunicator* communicator = rank.join(members);
      if (communicator == nullptr) continue;
      const auto size = static_cast<int>(members.size());
      const auto position = static_cast<int>(std::find(members.begin(), members.end(), rank.number) - members.begin());
      for (int turn = 0; turn < 6 * kDTypes * 5; ++turn) {
        const auto kind = static_cast<MwCollectiveKind>(turn % 6);
        const auto dtype = static_cast<MwDType>(turn / 6 % kDTypes);
        const auto reduction = static_cast<MwReduction>(turn / 6 / kDTypes);
        const bool reduces = kind == MW_ALL_REDUCE || kind == MW_REDUCE_SCATTER || kind == MW_REDUCE;
        if (size == 3 ? !reduces && reduction > MW_MAX : reduction != MW_AVG) continue;
        const MwCollective op{
            kind, nullptr, nullptr, 17L * size, dtype, reduces ? reduction : MW_NO_REDUCTION, turn / 7 % size};
        check_collective(rank, communicator, position, size, op, (dtype % 2 == 1) != (reduction % 2 == 1));
      }
    }
  });
}

TEST(Ranks, EmptyAndLongCollectives) {
  on_ranks(2, [](Rank& rank) {
    MwCommunicator* both = rank.join({0, 1});
    check_collective(rank, both, rank.number, 2, {MW_ALL_REDUCE, nullptr, nullptr, 0, MW_FLOAT32, MW_SUM}, false);
    // More than one slice, for a back end that reduces this type through a wider one.
    check_collective(rank, both, rank.number, 2, {MW_REDUCE_SCATTER, nullptr, nullptr, 2'200'000, MW_INT16, MW_SUM},
                     true);
  });
}

TEST(Ranks, ExchangesMatchInOrderAndAreCounted) {
  on_ranks(3, [](Rank& rank) {
    MwCommunicator* all = rank.join({0, 1, 2});
    const int next = (rank.number + 1) % 3, previous = (rank.number + 2) % 3;
    const Tensor first = rank.put(Reals(300'000, rank.number)), second = rank.put({10.0 + rank.number});
    const Tensor long_one = rank.put(Reals(300'000, -1)), short_ones = rank.put({-1, -1});
    const MwTransfer sends[] = {{next, first.data, 1'200'000}, {rank.number, second.data, 4}, {next, second.data, 4}};
    const MwTransfer receives[] = {
        {rank.number, short_ones.data, 4}, {previous, long_one.data, 1'200'000}, {previous, short_ones.data + 4, 4}};
    const MwExchange exchange{sends, 3, receives, 3};
    must(rank.backend.exchange(rank.context, all, &exchange, rank.stream));
    EXPECT_THAT(rank.get(long_one), Each(previous));
    EXPECT_THAT(rank.get(short_ones), ElementsAre(10 + rank.number, 10 + previous));
    EXPECT_EQ(rank.backend.received_bytes(rank.context), 1'200'004);

    const MwCollective sum{MW_ALL_REDUCE, first.data, first.data, 300'000, MW_FLOAT32, MW_SUM};
    must(rank.backend.collective(rank.context, all, &sum, rank.stream));
    EXPECT_THAT(rank.get(first), Each(3));
    EXPECT_EQ(rank.backend.received_bytes(rank.context), 1'200'004 + 1'600'000);
  });
}

TEST(Ranks, OrderHoldsOnEachCommunicatorWhateverTheStreams) {
  on_ranks(3, [](Rank& rank) {
    constexpr int kRounds = 8;
    MwCommunicator* const communicators[] = {rank.join({0, 1, 2}), rank.join({2, 1, 0})};
    const Tensor values = rank.put({1, 2}, MW_INT16);
    std::vector<MwStream*> streams(std::size_t{2} * kRounds);
    for (MwStream*& stream : streams) stream = rank.new_stream();
    must(rank.backend.delay(rank.context, 20'000'000, streams.front()));
    for (std::size_t turn = 0; turn < streams.size(); ++turn) {
      char* own = values.part(static_cast<int>(turn % 2), 1).data;
      const MwCollective triple{MW_ALL_REDUCE, own, own, 1, MW_INT16, MW_SUM};
      must(rank.backend.collective(rank.context, communicators[turn % 2], &triple, streams[turn]));
    }
    for (MwStream* stream : streams) rank.finish(stream);
    EXPECT_THAT(rank.get(values), ElementsAre(6561, 13122));
  });
}

// A real GPU takes seconds to make a communicator.
double short_timeout(double usual_s) {
  const char* asked = std::getenv("CONFORMANCE_TIMEOUT");
  return asked != nullptr ? std::atof(asked) : usual_s;
}

// On a GPU the host is caught inside NCCL, which connects at the first op.
TEST(Ranks, APeerThatLeavesBeforeTheFirstOpIsAnErrorToo) {
  const auto body = [](Rank& rank) {
    MwCommunicator* both = rank.join({0, 1});
    const Tensor values = rank.put(Reals(2, 1));
    const auto run = [&](MwCollectiveKind kind) {
      const MwCollective op{kind, values.data, values.data, 2, MW_FLOAT32, MW_SUM};
      must(rank.backend.collective(rank.context, both, &op, rank.stream));
      rank.finish(rank.stream);
    };
    run(MW_ALL_REDUCE);
    if (rank.number == 1) {
      run(MW_ALL_REDUCE);
      std::_Exit(0);
    }
    EXPECT_THROW((run(MW_ALL_REDUCE), run(MW_REDUCE)), std::runtime_error);
    rank.backend.abort(rank.context);
  };
  on_ranks(2, body, short_timeout(2));
}

// The host goes on issuing, as a runtime does, so on a GPU it is caught inside a call when the launch queue fills.
TEST(Ranks, APeerThatLeavesIsAnErrorAndNeverAHang) {
  const auto body = [](Rank& rank) {
    MwCommunicator* both = rank.join({0, 1});
    const Tensor values = rank.put(Reals(1000, 1));
    const MwCollective sum{MW_ALL_REDUCE, values.data, values.data, 1000, MW_FLOAT32, MW_SUM};
    const auto issue = [&] { must(rank.backend.collective(rank.context, both, &sum, rank.stream)); };
    issue();
    EXPECT_THAT(rank.get(values), Each(2));
    if (rank.number == 1) {
      issue();  // once this ends, the other rank is past its check
      rank.finish(rank.stream);
      std::_Exit(::testing::Test::HasFailure() ? 1 : 0);
    }
    const auto go_on = [&] {
      issue();
      issue();
      for (int i = 0; i < 5000; ++i) must(rank.backend.delay(rank.context, 1, rank.stream));
      rank.finish(rank.stream);
    };
    EXPECT_THROW(go_on(), std::runtime_error);
    rank.backend.abort(rank.context);
  };
  on_ranks(2, body, short_timeout(3));
}

}  // namespace
}  // namespace meshwright::testing
