#pragma once

#include <cstdint>
#include <vector>

#include "model/plan/plan.h"

/// A section's executed ops are its ops with every call replaced by the routine's, in order. An op's place in that
/// list is its flat index: it stands for the call path and the op, and keys both kinds of trace.
namespace meshwright {

/// Counts them without expanding any routine. Throws InputError past limits::kExecutedOps.
std::int64_t executed_length(const Program& program, Section section = Section::kStep);

/// A light view of an executed op. Its addresses and waits are still those of its routine.
struct ExecutedOp {
  const Op* op = nullptr;
  Label label;  // with what the calls around it add
};
std::vector<ExecutedOp> executed_ops(const Program& program, Section section = Section::kStep);

/// The same program without routines: arguments are substituted, each call's local buffers become transient ones,
/// and the order that calls impose becomes plain waits. The program's own buffers and shifts keep their ids.
Program flatten(const Program& program);

/// The executed ops of one call, to stand in a new routine of the same program, which gains their local buffers.
std::vector<Op> inline_call(Program& program, const Call& call, const Label& label);

}  // namespace meshwright
