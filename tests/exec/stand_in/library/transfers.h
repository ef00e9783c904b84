#pragma once

#include <set>
#include <span>

#include "tests/exec/stand_in/library/links.h"

/// What NCCL's kernels do: they move and reduce real data, and check that all sides asked for the same thing.
namespace stand_in {

enum class Kind { kAllReduce, kReduce, kReduceScatter, kAllGather, kBroadcast, kSend, kReceive };

/// `count` is as NCCL's function takes it; `peer` is a root, or the other side of a send or receive.
struct Call {
  Kind kind;
  const void* from;
  void* to;
  std::size_t count;
  ncclDataType_t type;
  ncclRedOp_t reduction = ncclSum;
  int peer = 0;
};

struct Team {
  int rank = 0, size = 0;
  Links links;
  std::set<std::pair<Kind, int>> connected;  // the peers of sends and receives so far
  std::atomic<bool> aborted = false;
};

/// The rules that one rank can check alone, for the calls of one group.
void require_sound(const Team& team, std::span<const Call> calls);

/// For an op. As in NCCL, a group first connects to the peers that are new to it, each direction apart, and then
/// confirms with all of them. So it waits for every connection that those peers' groups are making too.
void connect_new_peers(Team& team, std::span<const Call> calls);

/// For an op. Collectives run in order; then all sends and receives progress together. A send does not start before
/// its receive has. It returns early on an abort.
void run_calls(const Team& team, std::span<const Call> calls);

}  // namespace stand_in
