#pragma once

#include <deque>
#include <string>
#include <vector>

#include "model/base/error.h"
#include "model/plan/membership.h"
#include "model/plan/plan.h"

namespace meshwright::verification {

/// A plan of sound structure, with its calls expanded. The plan must outlive it.
class FlatPlan {
 public:
  FlatPlan(const Plan& checked, CancelToken token);

  const Program& program(std::size_t index) const { return *programs_[index]; }
  const Program& program_of(Rank rank) const { return program(plan.program_of_rank[rank]); }
  /// "rank 2, step op 7 (copy ...)"
  std::string describe(Rank rank, Section section, OpIndex op) const;

  const Plan& plan;
  const Membership membership;
  const CancelToken cancel;

 private:
  std::deque<Program> expanded_;
  std::vector<const Program*> programs_;
};

}  // namespace meshwright::verification
