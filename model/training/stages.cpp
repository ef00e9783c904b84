#include "model/training/stages.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "model/nn/modules/attention_core.h"
#include "model/nn/modules/moe.h"
#include "model/pipeline/pairing.h"
#include "model/pipeline/split.h"

namespace meshwright::training {
namespace {

using Kind = Layer::Kind;

std::vector<std::string> adapted_weights(const TrainJob& job, const Layer& layer) {
  std::vector<std::string> names;
  if (!job.lora) return names;
  for (const Parameter& parameter : layer.parameters) {
    if (job.lora->adapts(layer, parameter)) names.push_back(parameter.name);
  }
  return names;
}

void trace_data(const StepContext& step_context, const LayerLibrary& library, Stages& stages) {
  const std::vector<Layer>& layers = step_context.network().layers;
  std::vector<bool> is_read(layers.size());
  std::int32_t hidden = kNone;
  for (std::int32_t i = 0; i < std::ssize(layers); ++i) {
    const Layer& layer = layers[i];
    std::vector<std::int32_t>& inputs = stages.inputs.emplace_back();
    const std::int32_t followed = layer.follows.value_or(hidden);
    if (followed != kNone) inputs.push_back(followed);
    for (const std::int32_t source : layer.reads) {
      if (source != followed) inputs.push_back(source);
    }
    const bool adapted = !stages.adapted.emplace_back(adapted_weights(step_context.job, layer)).empty();
    bool learns = step_context.job.lora ? adapted : !layer.body->parts.parameters.empty();
    for (const std::int32_t source : inputs) {
      learns |= stages.outputs[source].gradient;
      is_read[source] = true;
    }
    Variant::Input& output = stages.outputs.emplace_back(library.output_of(layer));
    output.gradient = learns && is_floating(output.dtype);
    if (!layer.aside) hidden = i;
  }
  for (std::size_t i = 0; i < layers.size(); ++i) stages.outputs[i].gradient &= is_read[i];
}

SplitLayer::Role split_role(const Layer& layer) {
  if (layer.is_block()) return SplitLayer::Role::kBlock;
  const bool end = (layer.kind == Kind::kEmbedding && !layer.aside) || layer.kind == Kind::kHead;
  return end ? SplitLayer::Role::kEnd : SplitLayer::Role::kMinor;
}

void choose_offload(const StepContext& step_context, Stages& stages) {
  for (std::size_t stage = 0; stage + 1 < stages.starts.size(); ++stage) {
    std::int32_t left = step_context.job.parallel.offload_activations.layers;
    for (std::int32_t layer = stages.starts[stage]; layer < stages.starts[stage + 1] && left > 0; ++layer) {
      if (!step_context.network().layers[layer].is_block()) continue;
      stages.offloaded.insert(layer);
      --left;
    }
  }
}

void choose_recomputation(const StepContext& step_context, const std::vector<std::int32_t>& starts, Stages& stages) {
  const Recompute& recompute = step_context.job.recompute;
  stages.recompute.assign(starts.back(), Recompute::Kind::kNone);
  for (std::size_t stage = 0; stage + 1 < starts.size(); ++stage) {
    std::int32_t left = recompute.layers.value_or(starts.back());
    for (std::int32_t layer = starts[stage]; layer < starts[stage + 1] && left > 0; ++layer) {
      const Layer& its = step_context.network().layers[layer];
      if (!its.is_block() && !its.is_transformer_block()) continue;
      stages.recompute[layer] = recompute.kind;
      --left;
    }
  }
}

using PassTimes = std::array<double, kPasses>;

std::vector<PassTimes> time_layers(const StepContext& step_context, const Stages& stages, LayerLibrary& library,
                                   const CostModel& cost, bool split_backward) {
  std::map<const LayerCode*, PassTimes> known;
  std::vector<PassTimes> times;
  for (const Layer& layer : step_context.network().layers) {
    Variant variant = stages.variant_of(static_cast<std::int32_t>(times.size()));
    variant.split_backward = split_backward;
    const LayerCode& code = library.code(layer, variant);
    const auto [entry, fresh] = known.try_emplace(&code);
    for (int pass = 0; fresh && pass < kPasses; ++pass)
      entry->second[pass] = code.seconds(static_cast<Pass>(pass), cost);
    times.push_back(entry->second);
  }
  return times;
}

/// Those of an average pipeline rank.
ActionTimes action_times(const StepContext& step_context, const Stages& stages, LayerLibrary& library,
                         const CostModel& cost) {
  PassTimes sums{};
  for (const PassTimes& times : time_layers(step_context, stages, library, cost, /*split_backward=*/true)) {
    for (int pass = 0; pass < kPasses; ++pass) sums[pass] += times[pass] / step_context.job.parallel.pp;
  }
  const double least = std::max(1e-6, 0.01 * sums[0]);
  return {std::max(sums[0], least), std::max(sums[1], least), std::max(sums[2], least)};
}

/// nanotron's own estimate, which counts every head's keys and values and leaves out the embedding.
double threshold_cost(const Network& network, const Layer& layer) {
  std::int64_t width = layer.kind == Kind::kHead ? network.vocabulary : 0;
  if (const auto* core = layer.find<nn::AttentionCore>()) width += 4 * core->heads * core->head_dim;
  if (const auto* experts = layer.find<nn::Moe>()) {
    width += 3 * experts->config.expert.width;
  } else if (const auto* mlp = layer.find<nn::Mlp>()) {
    width += 3 * mlp->config.width;
  }
  return static_cast<double>(network.hidden * width);
}

void link_stages(const StepContext& step_context, Stages& stages) {
  std::set<std::pair<std::int32_t, std::int32_t>> linked;
  std::set<std::int32_t> globals(stages.globals.begin(), stages.globals.end());
  for (std::int32_t layer = 0; layer < std::ssize(stages.inputs); ++layer) {
    const std::int32_t to = stages.stage_of[layer];
    const std::vector<std::int32_t>& reads = step_context.network().layers[layer].reads;
    for (const std::int32_t source : stages.inputs[layer]) {
      if (source == stages.local_table || stages.stage_of[source] == to) continue;
      if (std::find(reads.begin(), reads.end(), source) != reads.end()) globals.insert(source);
      if (!linked.emplace(source, to).second) continue;
      stages.links.push_back({source, to});
      stages.edges.push_back({stages.stage_of[source], to, stages.outputs[source].gradient});
    }
  }
  stages.globals.assign(globals.begin(), globals.end());
}

}  // namespace

Variant Stages::variant_of(std::int32_t layer, bool short_rank) const {
  Variant variant{{},         outputs[layer].gradient, recompute[layer],         split_backward,
                  short_rank, adapted[layer],          offloaded.contains(layer)};
  for (const std::int32_t source : inputs[layer]) variant.inputs.push_back(outputs[source]);
  return variant;
}

std::vector<std::int32_t> cut_layers(const StepContext& step_context, std::vector<SplitLayer> layers, const Field& spec,
                                     std::int32_t count) {
  const Value rule_name(step_context.framework().split);
  StageRule rule = read_stage_rule(Field(rule_name));
  if (const Network& network = step_context.network(); network.is_language_model()) {
    // Megatron's users count the embedding and the head as layers where that makes the stages equal.
    if (rule == StageRule::kEven && network.blocks() % count != 0 && (network.blocks() + 2) % count == 0)
      rule = StageRule::kSlots;
    if (spec ? spec.value() == Value("threshold") : rule == StageRule::kThreshold) {
      for (std::size_t i = 0; i < layers.size(); ++i) layers[i].cost = threshold_cost(network, network.layers[i]);
    }
  }
  return split_stages(layers, count, spec, rule);
}

UncutStages trace_layers(const StepContext& step_context, LayerLibrary& library, const CostModel& cost) {
  const TrainJob& job = step_context.job;
  const std::vector<Layer>& layers = step_context.network().layers;
  const Field options(job.pipeline, "pipeline");
  Stages stages;
  trace_data(step_context, library, stages);

  std::vector<SplitLayer> to_split;
  for (const Layer& layer : layers) to_split.push_back({layer.name, split_role(layer)});
  stages.globals = read_global_spec(to_split, options["global_spec"]);
  for (std::int32_t i = 0; i < std::ssize(layers); ++i) {
    if (layers[i].kind == Kind::kRotary && std::count(stages.globals.begin(), stages.globals.end(), i) == 0)
      stages.local_table = i;
  }

  choose_recomputation(step_context, {0, static_cast<std::int32_t>(layers.size())}, stages);
  if (job.recompute.layers) stages.recompute.assign(layers.size(), Recompute::Kind::kNone);  // they depend on the cut
  if (job.parallel.pp > 1) {
    const std::vector<PassTimes> times = time_layers(step_context, stages, library, cost, /*split_backward=*/false);
    for (std::size_t i = 0; i < times.size(); ++i) to_split[i].cost = std::reduce(times[i].begin(), times[i].end());
  }
  return {std::move(stages), std::move(to_split)};
}

Stages make_stages(const StepContext& step_context, LayerLibrary& library, const CostModel& cost, CancelToken cancel) {
  const TrainJob& job = step_context.job;
  const Field options(job.pipeline, "pipeline");
  auto [stages, to_split] = trace_layers(step_context, library, cost);
  if (job.parallel.pp > 1) stages.times = action_times(step_context, stages, library, cost);
  stages.schedule =
      read_schedule(options, job.parallel.pp, static_cast<std::int32_t>(job.microbatches()), stages.times, cancel);
  if (step_context.overlaps_dispatch()) stages.schedule = schedule_for_pairs(std::move(stages.schedule));
  for (const std::vector<Action>& row : stages.schedule.rows) {
    stages.split_backward |= std::any_of(row.begin(), row.end(),
                                         [](const Action& action) { return action.phase == Phase::kBackwardWeight; });
  }

  // Where the job does not say how to cut, only the number of stages can be at fault.
  const Field spec =
      options["split_spec"] ? options["split_spec"] : Field(options["split_spec"].value(), "parallel.pp");
  stages.starts = cut_layers(step_context, std::move(to_split), spec, stages.schedule.stages());
  for (std::int32_t stage = 0; stage < stages.schedule.stages(); ++stage)
    stages.stage_of.resize(stages.starts[stage + 1], stage);
  choose_recomputation(step_context, stages.starts, stages);
  choose_offload(step_context, stages);
  link_stages(step_context, stages);
  return std::move(stages);
}

}  // namespace meshwright::training
