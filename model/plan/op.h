#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/mesh/dtype.h"
#include "model/mesh/region.h"

/// What a rank can be told to do. docs/plan.md gives the rules that planners, simulator and executor share.
namespace meshwright {

using BufferId = std::int32_t;   // into Program::buffers
using ShiftId = std::int32_t;    // into Program::shifts
using RoutineId = std::int32_t;  // into Program::routines
using GroupId = std::int32_t;    // into Plan::groups
using TensorId = std::int32_t;   // into Plan::tensors
using NameId = std::int32_t;     // into Plan::names
using StreamId = std::int32_t;   // any small number; 0 is the compute stream
using OpIndex = std::int32_t;
inline constexpr std::int32_t kNone = -1;

/// A number that may depend on the rank's coordinates: `value`, plus the shift if there is one.
struct Index {
  std::int64_t value = 0;
  ShiftId shift = kNone;

  bool operator==(const Index&) const = default;
};

/// A place in memory: `offset` bytes, plus the shift if there is one, into a buffer.
struct Address {
  BufferId buffer = kNone;
  ShiftId shift = kNone;
  std::int64_t offset = 0;

  Address operator+(std::int64_t bytes) const { return {buffer, shift, offset + bytes}; }
  bool operator==(const Address&) const = default;
};

/// One strided box: `run` adjacent elements, repeated along each axis (outermost first). Strides count elements.
struct Move {
  struct Axis {
    std::int64_t count = 1;
    std::int64_t from_stride = 0;
    std::int64_t to_stride = 0;

    bool operator==(const Axis&) const = default;
  };

  Address from;
  Address to;
  std::int64_t run = 0;
  std::vector<Axis> axes;

  std::int64_t elements() const {
    std::int64_t count = run;
    for (const Axis& axis : axes) count *= axis.count;
    return count;
  }
};

/// Copies, casts, scales, reduces or fills many boxes in one launch: to = combine(to, cast(from)) * multiply / divide.
/// No two boxes write the same element. Between a host and a device buffer, it is a plain copy of whole runs.
struct Copy {
  std::vector<Move> moves;
  DType from_dtype = DType::kUInt8;
  DType to_dtype = DType::kUInt8;
  std::optional<Reduction> combine;  // never kAvg: sum, then divide
  std::optional<double> fill;        // stands for `from`; an infinity means an integer type's extreme
  double multiply = 1;
  double divide = 1;
};

enum class CollectiveKind : std::uint8_t { kAllReduce, kAllGather, kReduceScatter, kAllToAll, kBroadcast, kReduce };

/// The sizes of an all-to-all that are known only at run time. Each side is packed rows, in the order of the members.
/// The host waits for the sizes before it issues the op, and more rows than a side has room for are an error.
struct Ragged {
  /// int32 [members, entries]. A member's entries add up to the rows that go to it, or come from it.
  Address sent;
  Address received;
  std::int64_t entries = 1;
  std::int64_t row = 1;  // in elements
  /// The room at each end, in rows.
  std::int64_t from_rows = 0;
  std::int64_t to_rows = 0;
};

/// As in NCCL, in-place forms included. `count` is the elements of the whole buffer (an all-gather's output, a
/// reduce-scatter's input, all that a rank sends in an all-to-all), so those three need a multiple of the group's size.
struct Collective {
  CollectiveKind kind = CollectiveKind::kAllReduce;
  GroupId group = kNone;
  Address from;
  Address to;
  std::int64_t count = 0;
  DType dtype = DType::kUInt8;
  Reduction reduction = Reduction::kSum;
  std::int32_t root = 0;  // a position in the group
  /// With this, `count` is only what the fullest member is expected to receive, its own share included.
  std::optional<Ragged> ragged;
  /// For the simulator: it takes the time of this many times its bytes. Below 1, part of it has moved while the op
  /// before it was still arriving.
  double time_share = 1;
};

inline std::int64_t timed_bytes(const Collective& collective) {
  const std::int64_t bytes = collective.count * size_of(collective.dtype);
  return collective.time_share == 1 ? bytes
                                    : static_cast<std::int64_t>(static_cast<double>(bytes) * collective.time_share);
}

struct Transfer {
  std::int32_t peer = 0;  // a position in the exchange's group
  Address at;
  std::int64_t bytes = 0;
};

/// Sends and receives that progress together. Between two members of a group they match in issue order, and a send
/// ends only when it has been received.
struct Exchange {
  GroupId group = kNone;
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  /// Peers count from the rank's own position, round the group.
  bool relative = false;
  /// For the simulator: the sends use no link and end at once, and their data arrives this much later.
  std::optional<double> delay_s;
  /// For the simulator: it starts no sooner than this after the step has.
  double start_s = 0;
};

enum class Access : std::uint8_t { kRead, kWrite, kUpdate };

struct Operand {
  Address at;
  std::int64_t bytes = 0;
  DType dtype = DType::kUInt8;
  Access access = Access::kRead;
  /// It holds int32 sizes that are known only at run time. The host waits for them before it issues the kernel, and
  /// the back end gets a copy in host memory. The other operands have room for the most, and Work is what is expected.
  bool sizes = false;
};

/// What the cost model needs to know of a kernel.
struct Work {
  enum class Kind : std::uint8_t { kMemory, kMatmul, kAttention };

  Kind kind = Kind::kMemory;
  DType dtype = DType::kBFloat16;  // of the arithmetic
  double flops = 0;
  double bytes = 0;  // to and from memory
  /// A matmul is `batch` products of m x k by k x n. Attention has `batch` heads of m queries, n keys and width k.
  std::int64_t batch = 1, m = 0, n = 0, k = 0;
  /// Stands in for the cost model.
  std::optional<double> seconds;
  /// Multiplies the time of the arithmetic.
  double slowdown = 1;
  /// The kernels of the framework that this one stands for.
  std::int32_t launches = 1;
};

/// A named computation. It runs on the host if its operands are in host memory.
struct Kernel {
  std::string name;
  std::vector<Operand> operands;
  std::vector<Index> integers;
  std::vector<double> reals;
  Work work;
};

/// Reads or writes byte ranges of a file, to or from host memory.
struct FileAccess {
  struct Range {
    std::int64_t file_offset = 0;
    Address at;
    std::int64_t bytes = 0;
  };

  std::int32_t file = 0;  // into Plan::files
  bool write = false;
  std::vector<Range> ranges;
};

/// Runs a routine as if it were one op on the call's stream: nothing in it starts before the call could, and the
/// call ends when everything in it has. The routine's ops name their own streams.
struct Call {
  RoutineId routine = kNone;
  std::vector<Address> arguments;  // one for each of the routine's parameters
};

/// Does no work. It joins streams through its waits, and keeps transient buffers alive up to this point.
struct Mark {
  std::vector<BufferId> keeps;
};

enum class Phase : std::uint8_t { kNone, kForward, kBackward, kBackwardInput, kBackwardWeight, kRecompute, kOptimizer };

/// What an op is for. Whatever it leaves unset comes from the calls around it.
struct Label {
  NameId name = kNone;  // a layer or tensor
  std::int32_t stage = kNone;
  std::int32_t microbatch = kNone;
  Phase phase = Phase::kNone;
  /// Added to the microbatch that comes from a call, in a routine that works on two.
  std::int16_t microbatch_offset = 0;

  Label within(const Label& outer) const {
    const std::int32_t inherited = outer.microbatch != kNone ? outer.microbatch + microbatch_offset : kNone;
    return {name != kNone ? name : outer.name, stage != kNone ? stage : outer.stage,
            microbatch != kNone ? microbatch : inherited, phase != Phase::kNone ? phase : outer.phase};
  }
  bool operator==(const Label&) const = default;
};

struct Op {
  std::variant<Copy, Collective, Exchange, Kernel, FileAccess, Call, Mark> action;
  StreamId stream = 0;
  /// Earlier ops of the same list that must end first, beside the one before it on its stream.
  std::vector<OpIndex> waits;
  Label label;
  /// A float32 in memory; the op is skipped if it is zero. Only for copies and kernels. The simulator runs it always.
  std::optional<Address> condition;
};

}  // namespace meshwright
