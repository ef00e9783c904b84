#include "model/training/job/rates.h"

#include <algorithm>

namespace meshwright {

double years_old(std::int32_t release) {
  constexpr std::int32_t kMostMonths = 24;
  return release == 0 ? 0 : std::clamp(kNewestRelease - release, 0, kMostMonths) / 12.0;
}

std::span<const RateKey> rate_keys() {
  using Rates = FrameworkRates;
  static constexpr RateKey kKeys[] = {
      {"op_issue", &Rates::op_issue_s, true},
      {"collective_issue", &Rates::collective_issue_s, true},
      {"router_issue", &Rates::router_issue_s, true},
      {"alltoall_issue", &Rates::alltoall_issue_s, true},
      {"deepep_issue", &Rates::deepep_issue_s, true},
      {"hybridep_issue", &Rates::hybridep_issue_s, true},
      {"overlap_issue", &Rates::overlap_issue_s, true},
      {"expert_issue", &Rates::expert_issue_s, true},
      {"sort_issue", &Rates::sort_issue_s, true},
      {"sort_aging", &Rates::sort_aging, false, 0, 100},
      {"traffic_aging", &Rates::traffic_aging, false, 0, 100},
      {"count_wait", &Rates::count_wait_s, true},
      {"dispatch_efficiency", &Rates::dispatch_efficiency, false, 0.01, 2},
      {"dispatch_nic_efficiency", &Rates::dispatch_nic_efficiency, false, 0.01, 2},
      {"tensor_multiprocessors", &Rates::tensor_multiprocessors, false, 0, 1000},
      {"ring_multiprocessors", &Rates::ring_multiprocessors, false, 0, 1000},
      {"dispatch_multiprocessors", &Rates::dispatch_multiprocessors, false, 0, 1000},
      {"quantize_traffic", &Rates::quantize_traffic, false, 0, 1000},
      {"compiled_traffic", &Rates::compiled_traffic, false, 0, 1000},
      {"time_error", &Rates::time_error, false, 0, 10},
      {"memory_error", &Rates::memory_error, false, 0, 10},
  };
  return kKeys;
}

FrameworkRates read_rates(const Field& profile, FrameworkRates base) {
  for (const RateKey& rate : rate_keys()) {
    const Field field = profile[rate.key];
    if (!field) continue;
    base.*rate.member = rate.seconds ? field.seconds() : field.number(rate.least, rate.most);
    if (base.*rate.member > rate.most) field.fail("a minute at most; give a unit, as in 2ms");
  }
  return base;
}

}  // namespace meshwright
