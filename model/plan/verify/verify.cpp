#include "model/plan/verify.h"

#include "model/plan/series.h"
#include "model/plan/verify/accesses.h"
#include "model/plan/verify/rendezvous.h"
#include "model/plan/verify/structure.h"
#include "model/plan/verify/values.h"

namespace meshwright {

// NOLINTNEXTLINE(misc-no-recursion): once, for a plan with series
Verdict verify(const Plan& plan, CancelToken cancel) {
  try {
    check_structure(plan);
    if (!plan.series.empty()) return verify(spell_out_series(plan), cancel);
    const verification::FlatPlan flat(plan, cancel);
    verification::check_accesses(flat);
    if (verification::prove_values(flat)) return {.values_proved = true};
    verification::check_rendezvous(flat, nullptr);
    return {};
  } catch (const InputError& fault) {
    return {.fault = fault.what()};
  }
}

}  // namespace meshwright
