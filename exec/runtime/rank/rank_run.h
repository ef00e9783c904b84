#pragma once

#include <deque>
#include <optional>

#include "exec/runtime/interpreter/first_use.h"
#include "exec/runtime/interpreter/interpreter.h"
#include "exec/runtime/rank/services.h"
#include "exec/runtime/values/tensor_values.h"

namespace meshwright {

/// One plan on one rank. Its methods are the stages of a run, in order; all ranks end one before any starts the next.
class RankRun {
 public:
  RankRun(const Value& request, Peers& peers);

  const Plan& plan() const { return plan_; }
  const Arena& arena() const { return program_.arena; }
  void lend_to(ServiceCall& call);

  /// Throws InputError for a kernel that the back end would have to compute and cannot.
  void require_kernels(const BackendLibrary& library) const;
  /// Allocates, and fills the inputs.
  std::set<std::vector<Rank>> communicators() const { return lists_to_join(program_); }
  void allocate(BackendContext& context);
  void connect(BackendContext& context);
  void load();
  void set_up();
  /// After each timed step it sends the hub {step, nanoseconds, outputs}. Returns the bytes received in the last.
  std::int64_t steps(std::int64_t warm_ups, std::int64_t count);
  void finish();
  /// The columns of a RankTrace for one of the last steps, on this host's clock.
  Value trace(std::int64_t step) const;

 private:
  std::vector<BoundRegion> regions(std::initializer_list<Binding::Role> roles) const;
  Value step_outputs(const std::vector<BoundRegion>& outputs) const;

  Peers& peers_;
  Plan plan_;
  const bool timed_;
  const RankProgram program_;
  std::vector<std::int64_t> kernel_waits_;
  TensorValues values_;
  std::optional<RankMemory> memory_;
  std::optional<Interpreter> interpreter_;
  std::deque<SectionTimes> last_steps_;
  std::int64_t steps_ = 0;
};

}  // namespace meshwright
