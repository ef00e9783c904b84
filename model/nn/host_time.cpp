#include "model/nn/host_time.h"

#include <algorithm>

#include "model/plan/kernel_signature.h"
#include "model/plan/kernels.h"

namespace meshwright::nn {
namespace {

bool among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// The many small kernels of routing and dispatch are no ops of the plan, so each has one time, for either direction.
double kernel_issue_seconds(const Kernel& kernel, const HostCosts& costs) {
  using namespace kernels;
  if (is_placeholder(kernel.name)) return 0;
  if (among(kernel.name, {kRoute, kRouteBackward})) return (costs.router_s + costs.dispatch_s) / 2;
  if (among(kernel.name, {kCountTokens, kDropTokens, kSortTokens, kSortTokensBackward, kPermute, kUnpermute, kWeighRows,
                          kWeighRowsBackward}))
    return 0;
  if (kernel.name == kGroupedMatmul) return costs.expert_op_s + (kernel.work.launches - 1) * costs.expert_s;
  if (among(kernel.name, {kExpertSwiglu, kExpertSwigluBackward, "expert_bias"}))
    return kernel.work.launches * costs.expert_op_s;
  return kernel.work.launches * costs.op_s;
}

}  // namespace

double issue_seconds(std::span<const Op> ops, const Context& context, bool in_block) {
  const HostCosts& costs = in_block ? context.overheads.in_blocks : context.overheads.outside_blocks;
  const auto dispatches = [&](GroupId group) {
    return group == context.ep.group || group == context.ep_near.group || group == context.ep_far.group;
  };
  double seconds = 0;
  for (const Op& op : ops) {
    if (const auto* kernel = std::get_if<Kernel>(&op.action)) seconds += kernel_issue_seconds(*kernel, costs);
    if (const auto* collective = std::get_if<Collective>(&op.action);
        collective != nullptr && !dispatches(collective->group))
      seconds += costs.collective_s;
    if (std::holds_alternative<Exchange>(op.action)) seconds += costs.collective_s;
    if (std::holds_alternative<Copy>(op.action)) seconds += costs.op_s;
  }
  return seconds;
}

}  // namespace meshwright::nn
