#pragma once

#include <set>
#include <vector>

#include "exec/runtime/interpreter/actions.h"

/// What is slow only the first time, done before anything is timed.
namespace meshwright {

/// kNone for an op that does not communicate.
GroupId group_of(const Op& op);

/// The communicators that a rank needs, that of all ranks included. A std::set's order is the same on all ranks, so if
/// they go through it in order, no two wait for each other in different communicators.
std::set<std::vector<Rank>> lists_to_join(const RankProgram& own);

/// NCCL connects two ranks at their first message, and deadlocks unless both sides group their first messages alike.
/// So one exchange a communicator sends a byte along every path that the plan uses. It only enqueues, on stream 0.
void greet_peers(const RankProgram& own, BackendContext& context);

/// NCCL connects and loads each algorithm when a collective's kind and size first choose it. So this enqueues one
/// collective of each form, on stream 0. The memory must still be zeros, and stays so.
void rehearse_collectives(const RankProgram& own, Actions& actions, BackendContext& context);

/// cuBLAS is loaded at its first product, and each of its kernels at the first shape that needs it. So this runs one
/// matmul or attention kernel of each form, and clears what it wrote; `drain` waits for a stream.
void rehearse_kernels(const RankProgram& own, Actions& actions, BackendContext& context,
                      const std::function<void(MwStream*)>& drain);

}  // namespace meshwright
