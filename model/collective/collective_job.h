#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "model/base/record.h"
#include "model/plan/plan.h"

namespace meshwright {

struct PlanContext;

/// What nccl-tests can time: each CollectiveKind, in its order, and a ring shift.
enum class CollectiveOp : std::uint8_t {
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kBroadcast,
  kReduce,
  kSendRecv
};

std::string_view name_of(CollectiveOp op);
/// Takes our names and those of nccl-tests' programs, such as alltoall_perf.
std::optional<CollectiveOp> parse_collective_op(std::string_view text);
/// nccl-tests' ratio of busbw to algbw.
double bus_factor(CollectiveOp op, int ranks);

/// One collective on all ranks, at one size or at each of several in turn.
struct CollectiveJob {
  CollectiveOp op = CollectiveOp::kAllReduce;
  Rank ranks = 1;
  std::vector<std::int64_t> sizes;  // ascending, each a whole_size
  DType dtype = DType::kFloat32;
  Reduction reduction = Reduction::kSum;
  Rank root = 0;

  /// Rounded down to whole elements for each rank that gets a part, and to no less than one.
  std::int64_t whole_size(std::int64_t bytes) const;
};

struct CollectiveDescription {
  std::string op;
  std::vector<std::int64_t> sizes;

  static void fields(auto& self, auto&& f) {
    f("op", self.op);
    f("sizes", self.sizes);
  }
};

CollectiveJob read_collective_job(const Field& job);

/// One program for all ranks, whose step has one op a size. They share an input and an output buffer, bound to a row
/// a rank of the tensors "input" and "output". The last op fills both.
Plan collective_plan(const CollectiveJob& job);
Plan plan_collective(const Field& job, const PlanContext& context);

}  // namespace meshwright
