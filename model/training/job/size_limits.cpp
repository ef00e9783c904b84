#include "model/training/job/size_limits.h"

#include <algorithm>

#include "model/base/limits.h"
#include "model/nn/modules/attention_core.h"
#include "model/nn/modules/opaque.h"

namespace meshwright {
namespace {

constexpr std::int64_t kMostLayerPasses = 300'000;

/// Keeps every byte count far inside 64 bits.
std::optional<LayoutFault> tensor_size_fault(const TrainJob& job) {
  const double micro = static_cast<double>(job.batch.micro), seq = static_cast<double>(job.batch.seq);
  double most = 0;
  if (job.network->is_language_model()) {
    for (const auto& body : job.network->bodies) {
      for (const Parameter& parameter : body->parameters) {
        const auto widest = static_cast<double>(std::ranges::max(parameter.shape) * (1 + parameter.experts_per_token));
        most = std::max(most, micro * seq * widest);
      }
      if (const auto* core = body->find<nn::AttentionCore>(); core != nullptr && !job.flash_attention)
        most = std::max(most, micro * seq * seq * static_cast<double>(core->heads));
    }
  } else {
    for (const Layer& layer : job.network->layers) {
      double count = 1;
      for (const std::int64_t size : layer.output_shape(job.batch.micro, job.batch.seq))
        count *= static_cast<double>(size);
      most = std::max({most, count, micro * static_cast<double>(layer.find<nn::Opaque>()->costs.activation_bytes)});
    }
  }
  const double held = most * static_cast<double>(job.network->layers.size()) * static_cast<double>(job.microbatches());
  if (most <= limits::kTensorBytes / 8.0 && held <= 0x1p56) return std::nullopt;
  return {{"batch", fmt::format("a microbatch of {} x {} makes a tensor of {:.3g} elements, too large to plan",
                                job.batch.micro, job.batch.seq, most)}};
}

}  // namespace

std::optional<LayoutFault> size_limit_fault(const TrainJob& job) {
  const auto layers = std::ssize(job.network->layers);
  if (job.microbatches() * layers * job.parallel.cp > kMostLayerPasses) {
    return {{"batch.global", fmt::format("{} microbatches x {} layers x cp {} is too much to plan; the limit is {}. A "
                                         "larger batch.micro or parallel.dp would work",
                                         job.microbatches(), layers, job.parallel.cp, kMostLayerPasses)}};
  }
  return tensor_size_fault(job);
}

}  // namespace meshwright
