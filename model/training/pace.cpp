#include "model/training/pace.h"

#include <cmath>

#include "model/cluster/cluster.h"
#include "model/cluster/tuning.h"
#include "model/nn/modules/moe.h"
#include "model/nn/modules/rotary.h"
#include "model/training/job/rates.h"
#include "model/training/placement.h"

namespace meshwright::training {
namespace {

/// The backward pass has more ops than the forward, but most of them are issued without Python.
constexpr double kForwardShareOfIssue = 0.45;

double spread_issue_seconds(const TrainJob& job, const Cluster& cluster) {
  const Parallelism& parallel = job.parallel;
  const bool spread = parallel.tp > 1 && parallel.pp > 1 && parallel.ranks() > cluster.devices_per_node;
  return spread ? job.framework.pipelined_tensor_issue_s * parallel.tp : 0;
}

}  // namespace

Pace pace_of(const TrainJob& job, const Cluster& cluster) {
  const std::int32_t segment = segment_nodes(job.parallel, cluster);
  const std::int64_t domain_ranks = std::int64_t{segment} * cluster.devices_per_node;
  // A network given layer by layer states its own times.
  if (!job.network->is_language_model()) return {segment, domain_ranks};
  const Framework& framework = job.framework;
  const bool hopper_or_later = cluster.device.fp8_flops > cluster.device.fp16_flops;
  const bool crosses_network = job.parallel.tp > domain_ranks;
  const double spread_s = spread_issue_seconds(job, cluster);
  const double issue_s = framework.block_issue_s + (job.parallel.tp > 1 ? framework.tensor_issue_s : 0) + spread_s;
  return {.segment_nodes = segment,
          .domain_ranks = domain_ranks,
          .attention_slowdown = (hopper_or_later ? framework.portable_attention_slowdown : 1) *
                                (job.network->find<nn::Rotary>() != nullptr ? 1 : framework.biased_attention_slowdown),
          .straggling = 1 + framework.straggling * std::log2(static_cast<double>(job.parallel.ranks())),
          .forward_issue_s = issue_s * kForwardShareOfIssue,
          .backward_issue_s = issue_s * (1 - kForwardShareOfIssue),
          .spread_issue_s = spread_s,
          .tensor_latency_s = crosses_network ? framework.tensor_network_latency_s : 0,
          .tensor_delay_s = crosses_network ? framework.tensor_network_delay_s / 1e9 : 0,
          .count_wait_s = framework.rates->count_wait_s * cluster.device.tuning->host_slowdown,
          .dispatch_efficiency = framework.rates->dispatch_efficiency,
          .transposes_fp8 = cluster.device.fp4_flops <= cluster.device.fp8_flops};
}

}  // namespace meshwright::training
