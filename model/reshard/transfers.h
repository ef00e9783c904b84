#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/base/error.h"
#include "model/base/limits.h"
#include "model/plan/plan.h"

/// The core that every planner which moves tensors builds on: from who holds which boxes, and who wants which, to ops.
namespace meshwright {

/// A region of a tensor, row-major at an address in one rank's program.
struct Shard {
  Rank rank = 0;
  Region region;
  Address at;
  std::int32_t term = 0;
};

/// All the shards of a tensor on one side of a move. Any two of their boxes are equal or disjoint, and a rank has a
/// box at most once.
struct ShardSet {
  std::vector<Shard> shards;
  DType dtype = DType::kFloat32;
  std::int32_t terms = 1;
  Reduction reduction = Reduction::kSum;
};

struct ShardedMove {
  std::string name;  // for messages
  ShardSet src;      // only read
  ShardSet dst;
};

enum class Routing : std::uint8_t {
  kDirect,       // sends and receives of just the missing bytes
  kCollectives,  // collectives where they waste little, and sends for the rest
  kPinned,       // the collective that the pattern suggests, however much padding it takes
};

/// A smaller limit on scratch counts as this many bytes.
inline constexpr std::int64_t kLeastScratch = 64;

struct TransferOptions {
  Routing routing = Routing::kDirect;
  /// Each run of this many ranks shares fast links, and data enters it once. 0: all ranks do.
  int domain_size = 0;
  /// The most scratch on each rank, or one figure for them all.
  std::vector<std::int64_t> max_scratch = {std::int64_t{64} << 20};
  std::int64_t max_transfers = limits::kPlanTransfers;
  /// Wanted elements that no source covers are left as they are, rather than refused.
  bool fill_only_held = false;
  Space space = Space::kDevice;  // of the shards, and so of the scratch
  Section section = Section::kStep;
  StreamId stream = 0;
  Label label;
  std::string group_name = "reshard";
  CancelToken cancel;
};

class TooManyTransfers : public InputError {
 public:
  using InputError::InputError;
};

/// Appends the ops that fill every destination shard to a plan with one program a rank. They all go on one stream and
/// have no waits, so a caller orders them against its other streams with a Mark before and after. Throws InputError
/// if no source covers a wanted element. Returns, by rank, bytes that any plan must deliver to it; with partial
/// sources, the largest of them is a bound on the busiest rank.
std::vector<std::int64_t> emit_transfers(Plan& plan, const std::vector<ShardedMove>& moves,
                                         const TransferOptions& options);
/// The same bounds, with no ops.
std::vector<std::int64_t> transfer_bounds(Plan& plan, const std::vector<ShardedMove>& moves,
                                          const TransferOptions& options);

}  // namespace meshwright
