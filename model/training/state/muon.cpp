#include "model/training/state/muon.h"

#include <algorithm>

namespace meshwright::training {
namespace {

constexpr double kNewtonSchulzSteps = 5;

/// A step makes A = X X', then A A, then a product of such a matrix with X, where X is no higher than wide.
double flops_of(const StepContext& step_context, const HeldTensor& held) {
  const Parameter& parameter = *held.parameter;
  if (parameter.use != Parameter::Use::kMatmul || held.whole.size() < 2) return 0;
  Shape local = held.whole;
  if (held.sharded_dim != kNone) local[held.sharded_dim] = held.count;
  const auto count = static_cast<double>(elements(local));
  std::int64_t rows = local.front(), columns = local.back();
  if (parameter.experts > 0) {
    Shape own = parameter.shape;
    own[parameter.sharding.dim] =
        divide_up(own[parameter.sharding.dim], step_context.process_groups.expert_tensor.size);
    std::tie(rows, columns) = std::pair(own[own.size() - 2], own.back());
  }
  const auto low = static_cast<double>(std::min(rows, columns)), wide = static_cast<double>(std::max(rows, columns));
  return count / (low * wide) * kNewtonSchulzSteps * 2 * low * low * (2 * wide + low);
}

}  // namespace

bool uses_muon(const StepContext& step_context, std::int32_t layer, Store store) {
  return step_context.job.optimizer.kind == Optimizer::Kind::kMuon &&
         (store == Store::kSharded || store == Store::kExpert) &&
         step_context.network().layers[layer].is_transformer_block();
}

double orthogonalising_flops(const StepContext& step_context, const ModelState& state, const Bucket& bucket) {
  double flops = 0;
  for (std::size_t layer = bucket.layer; layer < state.code.size() && state.code[layer] != nullptr; ++layer) {
    for (const HeldTensor& held : state.code[layer]->tensors) {
      if (&state.buckets[state.segments[layer][static_cast<int>(held.store)].bucket] == &bucket)
        flops += flops_of(step_context, held);
    }
  }
  return flops / bucket.process_groups.shards.size;
}

}  // namespace meshwright::training
