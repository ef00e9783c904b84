#include "model/plan/verify/flat_plan.h"

#include "model/plan/flatten.h"
#include "model/plan/text.h"

namespace meshwright::verification {

FlatPlan::FlatPlan(const Plan& checked, CancelToken token) : plan(checked), membership(checked), cancel(token) {
  for (const Program& program : plan.programs) {
    cancel.check();
    programs_.push_back(program.routines.empty() ? &program : &expanded_.emplace_back(flatten(program)));
  }
}

std::string FlatPlan::describe(Rank rank, Section section, OpIndex op) const {
  const Program& flat = program_of(rank);
  const Op& named = flat.ops(section)[op];
  const std::string label = label_text(plan, named.label);
  return fmt::format("rank {}, {} op {} ({}{}{})", rank, name_of(section), op, label, label.empty() ? "" : ": ",
                     op_text(plan, flat, named, rank));
}

}  // namespace meshwright::verification
