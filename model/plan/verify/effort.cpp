#include "model/plan/verify/effort.h"

#include "model/base/units.h"
#include "model/plan/flatten.h"
#include "model/plan/series.h"
#include "model/plan/verify/structure.h"

namespace meshwright {
namespace {

constexpr std::int64_t kQuickOps = 1'000'000;
constexpr std::int64_t kMostOps = 4'000'000;

std::int64_t expanded_ops(const Plan& plan) {
  check_structure(plan);
  std::int64_t count = 0;
  for (const Program& program : plan.programs) {
    for (const Section section : kSections) count += program.routines.empty() ? 0 : executed_length(program, section);
  }
  return count;
}

}  // namespace

bool is_quick_to_verify(const Plan& plan) {
  std::int64_t count = expanded_ops(plan);
  for (const Program& program : plan.programs) {
    for (const Binding& binding : program.bindings) count += members_of(plan, program.buffers[binding.at.buffer]) - 1;
  }
  return count <= kQuickOps;
}

void require_verifiable(const Plan& plan) {
  if (const std::int64_t count = expanded_ops(plan); count > kMostOps) {
    throw InputError(
        "the plan is too long to verify and run: it has {} ops, and the limit is {}; use fewer microbatches",
        format_count(count), format_count(kMostOps));
  }
}

}  // namespace meshwright
