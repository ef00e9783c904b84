#include "model/training/describe.h"

#include <algorithm>
#include <set>

#include "model/base/text.h"
#include "model/base/units.h"
#include "model/cluster/tuning.h"
#include "model/nn/modules/attention_core.h"
#include "model/nn/modules/embedding.h"
#include "model/nn/modules/opaque.h"
#include "model/nn/read_options.h"
#include "model/training/description.h"
#include "model/training/placement.h"

namespace meshwright::training {
namespace {

std::int64_t trained_parameters(const TrainJob& job) {
  std::int64_t count = 0;
  for (const Layer& layer : job.network->layers) {
    for (const Parameter& parameter : layer.parameters) {
      if (!job.lora && !parameter.frozen) count += parameter.elements();
      if (job.lora && job.lora->adapts(layer, parameter))
        count += job.lora->rank * (parameter.shape[0] + parameter.shape[1]);
    }
  }
  return count;
}

/// As in appendix B of the PaLM paper: six operations a token for each weight that it is multiplied by (four if that is
/// frozen), and attention over the whole sequence or document. Recomputation does not count, nor does the backward pass
/// of a frozen layer whose input needs no gradient.
double flops_per_token(const TrainJob& job, const Stages& stages) {
  const Network& network = *job.network;
  const std::int64_t attended = job.batch.documents > 0 ? std::min(job.batch.documents, job.batch.seq) : job.batch.seq;
  double flops = 0;
  for (std::size_t i = 0; i < network.layers.size(); ++i) {
    const Layer& layer = network.layers[i];
    const bool backward =
        !job.lora || std::any_of(stages.inputs[i].begin(), stages.inputs[i].end(),
                                 [&](std::int32_t source) { return stages.outputs[source].gradient; });
    if (const auto* opaque = layer.find<nn::Opaque>();
        opaque != nullptr && (opaque->costs.flops[0] > 0 || opaque->costs.is_traced())) {
      const auto& [forward, input, weight] = opaque->costs.flops;
      flops += (forward + input + weight) / static_cast<double>(opaque->costs.micro * job.batch.seq);
      continue;
    }
    // A head takes each of its inputs in turn.
    const auto uses = static_cast<double>(layer.kind == Layer::Kind::kHead ? stages.inputs[i].size() : 1);
    for (const Parameter* parameter : layer.body->parts.parameters) {
      if (parameter->use == Parameter::Use::kLookup || parameter->buffer) continue;
      flops += (!backward || parameter->frozen ? 2
                : job.lora                     ? 4
                                               : 6) *
               uses * static_cast<double>(parameter->active_elements());
    }
    for (const nn::Module* module : layer.body->parts.modules)
      flops += (backward ? 3 : 1) * module->mixing_flops(attended);
  }
  return flops;
}

std::vector<std::vector<std::string>> stage_names(const Network& network, const Stages& stages) {
  std::vector<std::vector<std::string>> all;
  for (std::size_t stage = 0; stage + 1 < stages.starts.size(); ++stage) {
    std::vector<std::string>& names = all.emplace_back();
    for (std::int32_t layer = stages.starts[stage]; layer < stages.starts[stage + 1]; ++layer)
      names.push_back(network.layers[layer].name);
  }
  return all;
}

std::vector<GlobalOutput> global_outputs(const Network& network, const Stages& stages) {
  std::vector<GlobalOutput> all;
  for (const std::int32_t source : stages.globals) {
    std::set<std::int32_t> readers;
    for (std::size_t layer = source; layer < stages.inputs.size(); ++layer) {
      if (std::count(stages.inputs[layer].begin(), stages.inputs[layer].end(), source) > 0)
        readers.insert(stages.stage_of[layer]);
    }
    all.push_back({network.layers[source].name,
                   {readers.begin(), readers.end()},
                   stages.outputs[source].bytes,
                   stages.outputs[source].gradient});
  }
  return all;
}

std::int64_t communicators(const ProcessGroups& process_groups) {
  std::set<GroupId> groups;
  for (const ProcessGroup& process_group : {process_groups.tensor, process_groups.context, process_groups.pipeline,
                                            process_groups.expert, process_groups.expert_tensor})
    groups.insert(process_group.group);
  for (const auto& [count, sharers] : process_groups.head_sharers) groups.insert(sharers.group);
  for (const DataGroups& data : {process_groups.dense, process_groups.experts})
    groups.insert({data.all.group, data.shards.group, data.replicas.group});
  groups.erase(kNone);
  return std::ssize(groups);
}

std::vector<std::string> device_notes(const TrainJob& job, const Cluster& cluster) {
  const Device& device = cluster.device;
  std::vector<std::string> all;
  if (const Borrowed borrowed = borrowed_figures(cluster.description); !borrowed.keys.empty()) {
    all.push_back(fmt::format("The cluster does not give its GPU's {}, so these are borrowed from {}.",
                              join(borrowed.keys, ", "), borrowed.preset));
  }
  if (cluster.description["device"].contains("kernels") && !device.kernel_rates) {
    all.push_back(
        fmt::format("cluster.device.kernels are rates of meshwright's own kernels, so they price only real runs and "
                    "framework=meshwright. For {}, set cluster.device.efficiency.",
                    job.framework.name));
  }
  const bool needs_blackwell = job.precision == Precision::kMxFp8 || job.precision == Precision::kNvFp4;
  const Generation generation = device.tuning->generation;
  if (job.quantized() && device.fp8_flops <= device.fp16_flops) {
    all.push_back(
        fmt::format("{} has no {} matmuls and cannot run this job as it stands. They are predicted at its 16-bit rate.",
                    device.name, name_of(job.precision)));
  } else if (needs_blackwell && generation != Generation::kBlackwell && generation != Generation::kOther) {
    all.push_back(fmt::format("{} has no {} matmuls, so they are predicted at its fp8 rate.", device.name,
                              name_of(job.precision)));
  }
  return all;
}

/// Where a key that is meant to save memory may not.
void add_memory_notes(const TrainJob& job, const Stages& stages, std::vector<std::string>& all) {
  if (stages.split_backward && job.recompute.kind != Recompute::Kind::kNone) {
    all.emplace_back(
        "Recomputation saves little under this schedule: what a weight gradient reads is kept until that later pass.");
  }
  const Parallelism& parallel = job.parallel;
  if (parallel.zero < 2 || parallel.dp * parallel.cp == 1) return;
  std::vector<double> held(parallel.pp), largest(parallel.pp);
  for (std::int32_t layer = 0; layer < std::ssize(job.network->layers); ++layer) {
    const auto count = static_cast<double>(job.network->layers[layer].parameter_count());
    const std::int32_t rank = stages.rank_of_layer(layer);
    held[rank] += count;
    largest[rank] = std::max(largest[rank], count);
  }
  // A layer's gradient, and at ZeRO 3 its weights, are whole while it runs and while the next one's travel. Some
  // frameworks keep more weights whole for the backward pass.
  const double shards = job.network->experts() > 0
                            ? static_cast<double>(parallel.stage_ranks()) / parallel.ep / parallel.expert_tp()
                            : parallel.dp * parallel.cp;
  for (std::int32_t rank = 0; rank < parallel.pp; ++rank) {
    const double kept = parallel.zero == 3 ? static_cast<double>(job.framework.live_parameters) : 0;
    if (2 * largest[rank] + kept < held[rank] * (1 - 1 / shards) && !stages.split_backward) continue;
    all.push_back(
        fmt::format("ZeRO {} may need more memory than ZeRO {} here: {}.", parallel.zero, parallel.zero - 1,
                    stages.split_backward
                        ? "this schedule keeps whole layers until their weight gradients are done"
                        : "the layers that are whole while they run outweigh what so few ranks save by sharding"));
    return;
  }
}

std::vector<std::string> notes(const TrainJob& job, const StepContext& step_context, const Cluster& cluster) {
  const Network& network = *job.network;
  std::vector<std::string> all = network.notes;
  for (std::string& note : device_notes(job, cluster)) all.push_back(std::move(note));
  for (std::string& note : placement_notes(job.parallel, cluster)) all.push_back(std::move(note));
  if (step_context.overheads.spread_issue_s > 0)
    all.push_back(fmt::format(
        "The host takes {} longer to issue a block, as measured for {} with tensor parallelism in a "
        "pipeline over several nodes. The cause is unknown; framework.pipelined_tensor_issue=0 leaves it out.",
        format_seconds(step_context.overheads.spread_issue_s), job.framework.name));
  if (job.cuda_graphs.full && network.experts() > 0 && job.moe.routing == MoeOptions::Routing::kDropless)
    all.emplace_back(
        "A whole-step CUDA graph needs bounded shapes, so dropless routing must cap each rank's tokens. "
        "The prediction assumes a cap that is never reached, and no memory for it.");
  if (!job.flash_attention && (step_context.job.flash_attention || job.parallel.cp > 1))
    all.push_back(fmt::format("Attention is fused: {} has no unfused form.",
                              job.parallel.cp > 1 ? "context parallelism" : "a real run"));
  if (network.find<nn::Positions>() != nullptr && job.batch.seq > network.positions)
    all.push_back(fmt::format("The sequence of {} is longer than the model's {} learned positions.", job.batch.seq,
                              network.positions));
  const auto* core = network.find<nn::AttentionCore>();
  const bool drops =
      (core != nullptr && core->dropout > 0) || (job.lora && job.lora->config["lora_dropout"].number() > 0);
  if (drops && step_context.is_real()) all.push_back("The config names a dropout, which a real run leaves out.");
  return all;
}

/// The layout, and the values that were used for keys that a framework's defaults may have set.
Value settled_keys(const TrainJob& job) {
  Value keys = layout_keys(job);
  keys.set("loss", name_of(job.loss));
  if (job.network->experts() > 0) keys.set("moe", to_value(job.moe));
  return keys;
}

}  // namespace

void describe_training(const TrainJob& job, const StepContext& step_context, const Stages& stages,
                       const Cluster& cluster, Plan& plan) {
  const Network& network = *job.network;
  const Framework& framework = job.framework;
  const std::int64_t tokens = job.batch.global * job.batch.seq;
  TrainingDescription description{.model = network.name,
                                  .parameters = network.parameter_count(),
                                  .trained_parameters = trained_parameters(job),
                                  .framework = framework.name,
                                  .precision = std::string(name_of(job.precision)),
                                  .layout = settled_keys(job),
                                  .schedule = stages.schedule.name,
                                  .microbatches = job.microbatches(),
                                  .stages = stage_names(network, stages),
                                  .rank_of_stage = stages.schedule.rank_of_stage,
                                  .globals = global_outputs(network, stages),
                                  .tokens = tokens,
                                  .model_flops = flops_per_token(job, stages) * static_cast<double>(tokens),
                                  .notes = notes(job, step_context, cluster)};
  if (job.budget.tokens > 0) description.budget = {job.budget.tokens, job.budget.gpu_hour_price};
  add_memory_notes(job, stages, description.notes);
  description.uncertainty = uncertainty_of(job, cluster);
  plan.description = std::move(description);
  plan.memory.allocator = framework.allocator == "caching"      ? Allocator::kCaching
                          : framework.allocator == "expandable" ? Allocator::kExpandable
                                                                : Allocator::kExact;
  plan.memory.fragmentation = framework.fragmentation;
  plan.memory.overhead_bytes =
      framework.context_bytes + communicators(step_context.process_groups) * framework.communicator_bytes;
  plan.stepping = {job.data.first_step, job.data.steps.value_or(0)};
  plan.timed_only = step_context.timed_only;
  if (step_context.is_real() && job.bind_tensors)
    plan.extras.documents = {{job.lora ? "adapter_config" : "config", job.lora ? job.lora->config : network.config}};
}

}  // namespace meshwright::training
