#pragma once

#include <array>
#include <string>
#include <vector>

#include "exec/runtime/interpreter/actions.h"
#include "model/plan/trace.h"

namespace meshwright {

/// One run of a section on one rank.
struct SectionTimes {
  /// When it began, on this host's steady clock.
  Nanoseconds origin = 0;
  /// Of each op, from the origin.
  std::vector<Nanoseconds> ends;
  Nanoseconds length = 0;
  /// In transfers whose size the plan fixes, and in the others.
  std::int64_t received_bytes = 0;
  std::int64_t routed_bytes = 0;
  /// See RunTimeSizes::kernel_totals.
  std::vector<std::int64_t> kernel_rows;
};

/// Issues a rank's ops in host order, and waits for them without ever blocking for long.
class Interpreter {
 public:
  /// Connects to the other ranks, which must be doing the same, and prepares every op. The memory must still be zeros.
  /// `kernel_waits` is empty for real kernels, or else has the nanoseconds of each kernel of each section in turn.
  Interpreter(const RankProgram& program, const RankMemory& memory, BackendContext& context,
              const std::vector<std::int64_t>& kernel_waits);

  /// All ranks start together. `name` is for messages: "step 3".
  SectionTimes run(Section section, const std::string& name);

 private:
  struct Instruction {
    Actions::Action action;
    MwStream* stream = nullptr;
    MwEvent* end = nullptr;
    Nanoseconds issuing = 0;  // the host's time for its last run of repeats
  };

  void connect();
  Nanoseconds gap_between_ops();
  void drain(MwStream* stream);
  SectionTimes run_as_planned();
  SectionTimes run_each_repeatedly();
  void enqueue_barrier();
  void enqueue();
  void await(MwEvent* event);
  /// Moves past the ops that have ended, and tells the hub where that leaves the rank.
  void find_position();
  Nanoseconds elapsed(MwEvent* from, MwEvent* to) const;

  const RankProgram& program_;
  BackendContext& context_;
  Actions actions_;
  std::array<std::vector<Instruction>, 3> sections_;
  std::array<std::optional<RunTimeSizes>, 3> sizes_;  // none while kernels only wait
  MwEvent* anchor_;
  MwEvent* start_;
  MwCommunicator* everyone_ = nullptr;
  MwCollective barrier_{};
  std::int64_t barrier_bytes_ = 0;
  std::atomic<Nanoseconds> anchor_time_ = 0;

  Section section_ = Section::kSetup;
  std::string name_;  // empty before the first section
  std::size_t issued_ = 0;
  std::size_t ended_ = 0;
};

}  // namespace meshwright
