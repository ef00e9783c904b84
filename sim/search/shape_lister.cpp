#include "sim/search/shape_lister.h"

#include <algorithm>
#include <set>

namespace meshwright::search {
namespace {

using namespace training;

/// Open recomputation tries this many counts of a stage's blocks, all of them included.
constexpr std::int32_t kRecomputeRungs = 8;
const Value kBalanced = "balanced";

bool is_block(const Layer& layer) { return layer.is_block(); }

}  // namespace

LayerLibrary& LayerLibraries::of(const nn::Context& context) {
  const auto known = std::ranges::find(libraries_, context, &LayerLibrary::context);
  return known != libraries_.end() ? *known : libraries_.emplace_back(context);
}

ShapeLister::ShapeLister(Mesh mesh, Candidate shape, const std::vector<Sharding>& shardings,
                         const std::vector<StepContext>& contexts)
    : mesh_(mesh),
      choices_(mesh.choices),
      shape_(shape),
      shardings_(shardings),
      step_context_(contexts.front()),
      library_(mesh.libraries.of(step_context_.layer_context())),
      layers_(contexts, mesh.lower_bounds) {}

Bound ShapeLister::mean_rank() {
  LayerBound all;
  for (const LayerBound* layer : bounds_by_layer(Kind::kNone, false)) all += *layer;
  const double ranks = step_context_.job.parallel.pp;
  const double work_s = static_cast<double>(step_context_.job.microbatches()) *
                        std::ranges::max(all.microbatch_s(step_context_.overlaps_dispatch()));
  const double state = *std::min_element(all.state.begin(), all.state.begin() + std::ssize(shardings_));
  return safe_bound(work_s / ranks, state / ranks, step_context_.framework());
}

void ShapeLister::list(const PipelineChoice& pipeline, std::vector<Candidate>& found) {
  shape_.pipeline = &pipeline;
  std::set<std::pair<Cut, std::int32_t>> listed;  // with the blocks that a stage recomputes; -1 if selectively
  for (const Recompute& recompute : recomputations(pipeline)) {
    for (const Value* split : splits(pipeline)) {
      const Cut& starts = cut(recompute.layers ? Kind::kNone : recompute.kind, split, pipeline);
      if (starts.empty()) continue;
      const std::int32_t most = most_blocks(starts);
      const std::int32_t repeated = recompute.kind == Kind::kFull   ? std::min(recompute.layers.value_or(most), most)
                                    : recompute.kind == Kind::kNone ? 0
                                                                    : -1;
      if (!listed.emplace(starts, repeated).second) continue;
      shape_.recompute = recompute;
      shape_.split = split;
      add_shardings(starts, found);
    }
  }
}

std::int32_t ShapeLister::most_blocks(const Cut& starts) const {
  std::ptrdiff_t most = 0;
  for (std::size_t stage = 0; stage + 1 < starts.size(); ++stage)
    most = std::max(most, std::count_if(&layers()[starts[stage]], layers().data() + starts[stage + 1], is_block));
  return static_cast<std::int32_t>(most);
}

std::vector<Recompute> ShapeLister::recomputations(const PipelineChoice& pipeline) const {
  std::vector<Recompute> all = choices_.recompute;
  if (all.empty()) {
    all = {{Kind::kNone}, {Kind::kFull}};
    if (step_context_.network().is_language_model())
      all.push_back({choices_.supports.allows({Kind::kSelective}) ? Kind::kSelective : Kind::kPerOp});
    const std::int64_t blocks = divide_up(std::count_if(layers().begin(), layers().end(), is_block),
                                          std::ssize(pipeline.outline.rank_of_stage));
    for (std::int64_t rung = 1, last = 0; rung < kRecomputeRungs; ++rung) {
      const std::int64_t count = divide_up(blocks * rung, kRecomputeRungs);
      if (count > std::exchange(last, count) && count < blocks)
        all.push_back({Kind::kFull, static_cast<std::int32_t>(count)});
    }
  }
  if (!choices_.is_pinned("recompute"))
    std::erase_if(all, [&](const Recompute& recompute) { return !choices_.supports.allows(recompute); });
  return all;
}

std::vector<const Value*> ShapeLister::splits(const PipelineChoice& pipeline) const {
  const bool single = pipeline.outline.rank_of_stage.size() == 1;
  if (single || (choices_.splits.empty() && !choices_.supports.any_split)) return {nullptr};
  if (choices_.splits.empty()) return {nullptr, &kBalanced};
  std::vector<const Value*> given;
  for (const Value& split : choices_.splits) given.push_back(&split);
  return given;
}

const UncutStages& ShapeLister::uncut(Kind kind) {
  std::optional<UncutStages>& known = uncut_[static_cast<int>(kind)];
  step_context_.job.recompute = {kind, std::nullopt, kind == Kind::kModules ? modules_ : BlockParts{}};
  if (!known) known = trace_layers(step_context_, library_, mesh_.cost);
  return *known;
}

const ShapeLister::Cut& ShapeLister::cut(Kind kind, const Value* split, const PipelineChoice& pipeline) {
  const auto count = static_cast<std::int32_t>(pipeline.outline.rank_of_stage.size());
  const auto [entry, fresh] = cuts_.try_emplace({kind, split, count});
  if (!fresh) return entry->second;
  const std::vector<SplitLayer>& to_cut = uncut(kind).layers;
  const Value absent;
  try {
    entry->second =
        cut_layers(step_context_, to_cut, Field(split != nullptr ? *split : absent, "pipeline.split_spec"), count);
  } catch (const InputError& error) {
    mesh_.obstacle = error.what();
  }
  return entry->second;
}

const std::vector<const LayerBound*>& ShapeLister::bounds_by_layer(Kind kind, bool split_backward) {
  std::vector<const LayerBound*>& lower_bounds = lower_bounds_[static_cast<int>(kind)][split_backward ? 1 : 0];
  if (!lower_bounds.empty()) return lower_bounds;
  const Stages& stages = uncut(kind).stages;
  for (std::int32_t layer = 0; layer < std::ssize(layers()); ++layer) {
    Variant variant = stages.variant_of(layer);
    variant.split_backward = split_backward;
    lower_bounds.push_back(&layers_.of(layer, variant, library_.code(layers()[layer], variant)));
  }
  return lower_bounds;
}

void ShapeLister::add_shardings(const Cut& starts, std::vector<Candidate>& found) {
  const ScheduleOutline& outline = shape_.pipeline->outline;
  const auto& repeated = bounds_by_layer(shape_.recompute.kind, outline.split_backward);
  const auto& plain = shape_.recompute.layers ? bounds_by_layer(Kind::kNone, outline.split_backward) : repeated;
  std::vector<LayerBound> stages(starts.size() - 1);
  for (std::size_t stage = 0; stage < stages.size(); ++stage) {
    std::int32_t left = shape_.recompute.layers.value_or(0);
    for (std::int32_t layer = starts[stage]; layer < starts[stage + 1]; ++layer)
      stages[stage] += *(is_block(layers()[layer]) && left-- > 0 ? repeated : plain)[layer];
  }
  const std::vector<Bound> bounds = quick_bounds(step_context_, mesh_.lower_bounds, outline, stages, shardings_.size());
  for (std::size_t i = 0; i < bounds.size(); ++i) {
    Candidate& candidate = found.emplace_back(shape_);
    candidate.zero = shardings_[i].zero;
    candidate.offload = shardings_[i].offload;
    candidate.bound = bounds[i];
  }
}

}  // namespace meshwright::search
