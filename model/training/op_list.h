#pragma once

#include <string>
#include <vector>

#include "model/training/process_groups.h"

namespace meshwright::training {

/// Appends to a section of a program, or to a routine that is being written.
class OpList {
 public:
  OpList(Program& program, Section section) : program_(&program), ops_(&program.ops(section)) {}
  OpList(Program& program, Routine& routine) : program_(&program), ops_(&routine.ops), lifetime_(Lifetime::kLocal) {}

  /// Completes the label of every op that is added.
  Label label;

  Program& program() const { return *program_; }
  /// Waits of kNone are dropped.
  OpIndex add(Op op);
  /// The last op on the compute stream, or kNone.
  OpIndex last_compute() const;
  /// Makes the compute stream wait, and keeps the buffers alive until then.
  void join(std::vector<OpIndex> waits, std::vector<BufferId> keeps = {});
  Address temporary(std::string name, std::int64_t bytes, BufferKind kind, Space space = Space::kDevice);

 private:
  Program* program_;
  std::vector<Op>* ops_;
  Lifetime lifetime_ = Lifetime::kTransient;
};

Copy plain_copy(Address from, Address to, std::int64_t count, DType from_dtype, DType to_dtype);
/// to += from
Copy adding_copy(Address from, Address to, std::int64_t count, DType dtype);
Copy zero_fill(Address to, std::int64_t count, DType dtype);

}  // namespace meshwright::training
