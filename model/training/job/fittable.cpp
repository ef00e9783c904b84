#include "model/training/job/fittable.h"

#include "model/training/job/framework.h"
#include "model/training/job/rates.h"

namespace meshwright {
namespace {

using enum FittableKey::Unit;

template <auto Member>
double member(const Framework& profile) {
  return profile.*Member;
}

template <auto Member>
double rate(const Framework& profile) {
  return (*profile.rates).*Member;
}

constexpr FittableKey kKeys[] = {
    {"kernel_slowdown", [](const Framework& of) { return of.runtime.kernel_slowdown; }, kFactor, 0.15, 0, 0.5},
    {"portable_attention_slowdown", member<&Framework::portable_attention_slowdown>, kFactor, 0.3, 0, 0.5},
    {"fp8_slowdown", member<&Framework::fp8_slowdown>, kFactor, 0.2, 0, 0.5},
    {"elementwise_traffic", member<&Framework::elementwise_traffic>, kFactor, 0.5, 0, 0.3},
    {"score_traffic", member<&Framework::score_traffic>, kFactor, 0.4, 0, 0.3},
    {"logit_traffic", member<&Framework::logit_traffic>, kFactor, 0.7, 20},
    {"optimizer_traffic", member<&Framework::optimizer_traffic>, kFactor, 0.7, 0, 0.5},
    {"sharding_traffic", member<&Framework::sharding_traffic>, kFactor, 1, 4},
    {"straggling", member<&Framework::straggling>, kFactor, 0.8, 0.003, 0, 1},
    {"block_issue", member<&Framework::block_issue_s>, kSeconds, 0.7, 1e-3, 0, 60},
    {"tensor_issue", member<&Framework::tensor_issue_s>, kSeconds, 1, 1e-3, 0, 60},
    {"alltoall_issue", rate<&FrameworkRates::alltoall_issue_s>, kSeconds, 0.7, 3e-3, 0, 60},
    {"deepep_issue", rate<&FrameworkRates::deepep_issue_s>, kSeconds, 0.7, 3e-3, 0, 60},
    {"hybridep_issue", rate<&FrameworkRates::hybridep_issue_s>, kSeconds, 0.7, 3e-3, 0, 60},
    {"count_wait", rate<&FrameworkRates::count_wait_s>, kSeconds, 1, 4e-4, 0, 60},
    {"layer_overhead", member<&Framework::layer_overhead_s>, kSeconds, 1, 1e-4, 0, 60},
    {"microbatch_overhead", member<&Framework::microbatch_overhead_s>, kSeconds, 1, 1e-3, 0, 60},
    {"step_overhead", member<&Framework::step_overhead_s>, kSeconds, 1.2, 0.02, 0, 60},
    {"data_network_slowdown", member<&Framework::data_network_slowdown>, kFactor, 0.5, 0, 1},
    {"fragmentation", member<&Framework::fragmentation>, kFactor, 0.6, 0.1, 0, 1000, true},
    {"extra_activation_bytes", member<&Framework::extra_activation_bytes>, kFactor, 0.8, 5, 0, 1000, true},
    {"logit_bytes", member<&Framework::logit_bytes>, kFactor, 0.7, 4, 0, 1000, true},
};

}  // namespace

std::span<const FittableKey> fittable_keys() { return kKeys; }

}  // namespace meshwright
