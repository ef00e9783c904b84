#include "model/training/job/rates.h"

namespace meshwright {

std::span<const RateKey> rate_keys() {
  using Rates = FrameworkRates;
  static constexpr RateKey kKeys[] = {
      {"count_wait", &Rates::count_wait_s, true},
      {"dispatch_efficiency", &Rates::dispatch_efficiency, false, 0.01, 2},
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
