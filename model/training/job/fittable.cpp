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

template <auto Member>
int flag(const Framework& profile) {
  return profile.*Member ? 1 : 0;
}

int split_rule(const Framework& profile) {
  return profile.split == "even" ? 0 : profile.split == "slots" ? 1 : profile.split == "threshold" ? 2 : 3;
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
    {"op_issue", rate<&FrameworkRates::op_issue_s>, kSeconds, 0.6, 1e-5, 0, 60},
    {"collective_issue", rate<&FrameworkRates::collective_issue_s>, kSeconds, 0.8, 5e-5, 0, 60},
    {"alltoall_issue", rate<&FrameworkRates::alltoall_issue_s>, kSeconds, 0.7, 3e-3, 0, 60},
    {"deepep_issue", rate<&FrameworkRates::deepep_issue_s>, kSeconds, 0.7, 3e-3, 0, 60},
    {"hybridep_issue", rate<&FrameworkRates::hybridep_issue_s>, kSeconds, 0.7, 3e-3, 0, 60},
    {"count_wait", rate<&FrameworkRates::count_wait_s>, kSeconds, 1, 4e-4, 0, 60},
    {"pipelined_tensor_issue", member<&Framework::pipelined_tensor_issue_s>, kSeconds, 1, 2e-4, 0, 60},
    {"tensor_network_latency", member<&Framework::tensor_network_latency_s>, kSeconds, 1, 1e-4, 0, 60},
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

const std::vector<FittableChoice>& fittable_choices() {
  static const std::vector<FittableChoice> kChoices = {
      {"overlap_reduce",
       flag<&Framework::overlap_reduce>,
       {"overlap_reduce: false", "{overlap_reduce: true, bucket_bytes: 128MiB}"}},
      {"overlap_gather",
       flag<&Framework::overlap_gather>,
       {"overlap_gather: false", "{overlap_gather: true, bucket_bytes: 128MiB}"}},
      {"zero1_all_reduce", flag<&Framework::zero1_all_reduce>, {"zero1_all_reduce: false", "zero1_all_reduce: true"}},
      {"fused_accumulation",
       flag<&Framework::fused_accumulation>,
       {"fused_accumulation: false", "fused_accumulation: true"}},
      {"overlap_tensor", flag<&Framework::overlap_tensor>, {"overlap_tensor: false", "overlap_tensor: true"}},
      {"overlap_pipeline", flag<&Framework::overlap_pipeline>, {"overlap_pipeline: false", "overlap_pipeline: true"}},
      {"split", split_rule, {"split: even", "split: slots", "split: threshold", "split: balanced"}}};
  return kChoices;
}

}  // namespace meshwright
