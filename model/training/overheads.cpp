#include "model/training/overheads.h"

#include <algorithm>
#include <cmath>

#include "model/cluster/cluster.h"
#include "model/cluster/tuning.h"
#include "model/nn/modules/opaque.h"
#include "model/nn/modules/rotary.h"
#include "model/training/job/rates.h"
#include "model/training/placement.h"

namespace meshwright::training {
namespace {

using Dispatcher = MoeOptions::Dispatcher;

/// The backward pass has more ops than the forward, but most of them are issued without Python.
constexpr double kForwardShareOfIssue = 0.45;
/// Of a dense block's ops, and of a dispatcher's, those that the graph scopes attn and moe_preprocess hold.
constexpr double kAttentionShareOfOps = 0.6;
constexpr double kPreprocessShareOfDispatch = 0.2;
/// Compiled code has no autograd node or dispatch for each op.
constexpr double kCompiledShareOfIssue = 0.5;

double spread_issue_seconds(const TrainJob& job, const Cluster& cluster) {
  const Parallelism& parallel = job.parallel;
  const bool spread = parallel.tp > 1 && parallel.pp > 1 && parallel.ranks() > cluster.devices_per_node;
  return spread ? job.framework.pipelined_tensor_issue_s * parallel.tp : 0;
}

/// The share of a block's ops, routed experts aside, that the host still launches one by one.
double uncaptured_share(const TrainJob& job) {
  const CudaGraphs& graphs = job.cuda_graphs;
  if (graphs.full || graphs.layers) return 0;
  if (job.network->experts() > 0) return graphs.attention ? 0 : 1;
  return (graphs.attention ? 0 : kAttentionShareOfOps) + (graphs.mlp ? 0 : 1 - kAttentionShareOfOps);
}

double dispatch_issue_seconds(const TrainJob& job) {
  const FrameworkRates& rates = *job.framework.rates;
  const Dispatcher dispatcher = job.parallel.ep > 1 ? job.moe.dispatcher : Dispatcher::kAllToAll;
  const double sort_s = rates.sort_issue_s * static_cast<double>(job.network->experts()) *
                        (1 + rates.sort_aging * years_old(job.framework.release));
  const double own_s = dispatcher == Dispatcher::kAllToAll ? rates.alltoall_issue_s + sort_s
                       : dispatcher == Dispatcher::kDeepEp ? rates.deepep_issue_s
                                                           : rates.hybridep_issue_s;
  const bool preprocess_captured = job.cuda_graphs.moe_preprocess || job.cuda_graphs.layers;
  return own_s * (preprocess_captured ? 1 - kPreprocessShareOfDispatch : 1) +
         (job.moe.overlap ? rates.overlap_issue_s : 0);
}

void add_host_costs(const TrainJob& job, const Cluster& cluster, Overheads& overheads) {
  const Framework& framework = job.framework;
  const FrameworkRates& rates = *framework.rates;
  const CudaGraphs& graphs = job.cuda_graphs;
  if (graphs.full) return;
  const double host = cluster.device.tuning->host_slowdown;
  const double op_s = rates.op_issue_s * host * (job.compile ? kCompiledShareOfIssue : 1);
  const double share = uncaptured_share(job);
  overheads.outside_blocks = {op_s, rates.collective_issue_s * host};
  overheads.in_blocks = {share * op_s, share * rates.collective_issue_s * host};

  overheads.spread_issue_s = spread_issue_seconds(job, cluster);
  const double block_s = share * (framework.block_issue_s + (job.parallel.tp > 1 ? framework.tensor_issue_s : 0)) +
                         overheads.spread_issue_s;
  overheads.forward_issue_s = block_s * kForwardShareOfIssue;
  overheads.backward_issue_s = block_s * (1 - kForwardShareOfIssue);

  // A graph needs shapes that are known beforehand, which only padding gives the experts.
  if (graphs.layers && job.moe.routing == MoeOptions::Routing::kDropAndPad) return;
  overheads.in_blocks.router_s = graphs.moe_router || graphs.layers ? 0 : rates.router_issue_s * host;
  overheads.in_blocks.dispatch_s = dispatch_issue_seconds(job) * host;
  overheads.in_blocks.expert_op_s = op_s;
  // Each expert's rows are quantised apart too.
  overheads.in_blocks.expert_s = rates.expert_issue_s * host * (job.quantized() ? 2 : 1);
  overheads.count_wait_s = rates.count_wait_s * host;
}

void add_quantized_costs(const TrainJob& job, const Device& device, Overheads& overheads) {
  const DeviceTuning& tuning = *device.tuning;
  overheads.transposes_fp8 = tuning.generation != Generation::kBlackwell;
  overheads.quantizes_weights = !job.framework.caches_quantized_weights && !job.framework.fp8_parameters;
  // A recipe reads 16 bits, once more if it needs the whole tensor's maximum, and writes each layout that matmuls take.
  double efficiency = tuning.fp8, bytes = 2 + (overheads.transposes_fp8 ? 2 : 1);
  if (job.precision == Precision::kFp8Blockwise) std::tie(efficiency, bytes) = std::pair(tuning.blockwise, 4.06);
  if (job.precision == Precision::kMxFp8) std::tie(efficiency, bytes) = std::pair(tuning.mxfp8, 4.06);
  if (job.precision == Precision::kNvFp4)
    std::tie(efficiency, bytes) = std::pair(tuning.nvfp4 * device.fp4_flops / device.fp8_flops, 5.13);
  // A GPU without fp8 multiplies in 16 bits.
  if (device.fp8_flops <= device.fp16_flops) efficiency = 1;
  overheads.quantized_slowdown = job.framework.fp8_slowdown / efficiency;
  overheads.quantize_traffic = bytes * job.framework.rates->quantize_traffic;
}

/// While communication kernels hold that many multiprocessors, the others do all the work.
double sharing_slowdown(const Device& device, double taken) {
  return 1 / (1 - std::min(taken / device.multiprocessors, 0.5) * (device.multiprocessors > 1 ? 1 : 0));
}

double attention_slowdown(const TrainJob& job, const Device& device) {
  const Framework& framework = job.framework;
  const Generation generation = device.tuning->generation;
  const bool hopper_or_later =
      generation == Generation::kOther ? device.fp8_flops > device.fp16_flops : generation >= Generation::kHopper;
  double slowdown = hopper_or_later ? framework.portable_attention_slowdown : 1;
  if (job.network->is_language_model() && job.network->find<nn::Rotary>() == nullptr)
    slowdown *= framework.biased_attention_slowdown;
  if (job.fp8_attention && device.fp8_flops > device.fp16_flops)
    slowdown *= device.fp16_flops / (device.fp8_flops * device.tuning->fp8_attention);
  if (job.parallel.cp > 1 && job.parallel.cp_comm == ContextComm::kRing)
    slowdown *= sharing_slowdown(device, framework.rates->ring_multiprocessors);
  return slowdown;
}

}  // namespace

Overheads overheads_of(const TrainJob& job, const Cluster& cluster) {
  Overheads overheads{.segment_nodes = segment_nodes(job.parallel, cluster)};
  overheads.domain_ranks = std::int64_t{overheads.segment_nodes} * cluster.devices_per_node;
  // The times that a user gives for layers hold all of this.
  if (!job.network->is_language_model() && !nn::is_traced(*job.network)) return overheads;
  const Framework& framework = job.framework;
  const FrameworkRates& rates = *framework.rates;
  const Device& device = cluster.device;
  // The slowest GPU sets the pace.
  overheads.kernel_slowdown = (1 + framework.straggling * std::log2(static_cast<double>(job.parallel.ranks()))) *
                              device.tuning->slowdown_in(framework.release > 0 ? framework.release : kNewestRelease);
  if (job.moe.overlap && job.parallel.ep > 1)
    overheads.kernel_slowdown *= sharing_slowdown(device, rates.dispatch_multiprocessors);
  overheads.attention_slowdown = attention_slowdown(job, device);
  overheads.overlap_slowdown = sharing_slowdown(device, rates.tensor_multiprocessors);
  add_quantized_costs(job, device, overheads);
  add_host_costs(job, cluster, overheads);
  if (job.parallel.tp > overheads.domain_ranks) {
    overheads.tensor_latency_s = framework.tensor_network_latency_s;
    overheads.tensor_delay_s = framework.tensor_network_delay_s / 1e9;
  }
  const bool crosses_network = std::int64_t{job.parallel.ep} * job.parallel.expert_tp() > overheads.domain_ranks;
  overheads.dispatch_efficiency = crosses_network ? rates.dispatch_nic_efficiency : rates.dispatch_efficiency;
  return overheads;
}

}  // namespace meshwright::training
