#include "model/training/state/buckets.h"

#include <algorithm>
#include <map>

#include "model/training/state/behaviour.h"
#include "model/training/state/muon.h"

namespace meshwright::training {
namespace {

constexpr std::int64_t kShardAlignment = 64;  // elements
constexpr std::array<std::string_view, kStores> kStoreSuffixes = {"",         ".whole",  ".summed",
                                                                  ".experts", ".frozen", ".frozen_experts"};

bool is_small(Store store) { return store == Store::kReplicated || store == Store::kPartialGradient; }

Store kept_as(Store store, std::int32_t unit) { return unit != kNone && is_small(store) ? Store::kSharded : store; }

Bucket empty_bucket(const StepContext& step_context, std::int32_t layer, Store store, DType dtype) {
  const Parallelism& parallel = step_context.job.parallel;
  const bool experts = store == Store::kExpert || store == Store::kFrozenExpert;
  Bucket bucket{layer, store, experts ? step_context.process_groups.experts : step_context.process_groups.dense,
                parallel.zero};
  // Parameters that tensor parallelism leaves whole are too small to be worth a collective in every layer.
  if (is_small(store)) bucket.zero_stage = std::min(bucket.zero_stage, 1);
  if (!is_trained(store) && bucket.zero_stage < 3) bucket.zero_stage = 0;
  if (!bucket.process_groups.shards && parallel.offload == Offload::kNone) bucket.zero_stage = 0;
  if (bucket.zero_stage == 0) bucket.process_groups = {bucket.process_groups.all, {}, bucket.process_groups.all};
  bucket.dtype = bucket.stored_dtype = dtype;
  bucket.gradient_dtype = step_context.gradient_dtype();
  step_context.behaviour->describe(step_context, bucket);
  return bucket;
}

class BucketFiller {
 public:
  BucketFiller(const StepContext& step_context, const Stages& stages, ModelState& state)
      : step_context_(step_context), stages_(stages), state_(state) {
    open_.fill(kNone);
  }

  void add_layer(std::int32_t layer) {
    const LayerCode& code = *state_.code[layer];
    for (int index = 0; index < kStores; ++index) {
      if (code.store_elements[index] == 0) continue;
      Segment& segment = state_.segments[layer][index];
      if (shares_embedding(layer) && embedding_holder_ == kNone) embedding_holder_ = layer;
      if (shares_embedding(layer) && layer != embedding_holder_) {
        segment = state_.segments[embedding_holder_][index];
      } else {
        segment = append(layer, static_cast<Store>(index), code.store_elements[index]);
      }
      ++state_.buckets[segment.bucket].users;
    }
  }

 private:
  bool shares_embedding(std::int32_t layer) const {
    return layer == 0 ? step_context_.network().shares_embedding() : step_context_.network().layers[layer].body->tied;
  }

  bool has_room(const Bucket& bucket, std::int32_t layer, std::int64_t elements) const {
    if (bucket.zero_stage >= 2 || stages_.stage_of[bucket.layer] != stages_.stage_of[layer]) return false;
    if (bucket.dtype != state_.code[layer]->weight_dtype) return false;
    // Muon and quantised copies are for the blocks alone.
    const auto is_block = [&](std::int32_t index) {
      return step_context_.network().layers[index].is_transformer_block();
    };
    const bool blocks_differ =
        step_context_.job.optimizer.kind == Optimizer::Kind::kMuon || step_context_.job.quantized();
    if (blocks_differ && is_block(bucket.layer) != is_block(layer)) return false;
    if (is_small(bucket.store)) return true;
    return !shares_embedding(bucket.layer) && !shares_embedding(layer) &&
           (bucket.elements + elements) * size_of(step_context_.gradient_dtype()) <=
               step_context_.framework().bucket_bytes;
  }

  Segment append(std::int32_t layer, Store store, std::int64_t elements) {
    const std::int32_t unit = step_context_.behaviour->unit_of(step_context_, layer);
    store = kept_as(store, unit);
    std::int32_t& open =
        unit == kNone ? open_[static_cast<int>(store)] : units_.try_emplace({unit, store}, kNone).first->second;
    if (open == kNone || (unit == kNone && !has_room(state_.buckets[open], layer, elements))) {
      open = static_cast<std::int32_t>(state_.buckets.size());
      const auto last = static_cast<std::int32_t>(state_.code.size()) - 1;
      state_.buckets.push_back(empty_bucket(step_context_, layer, store, state_.code[layer]->weight_dtype));
      state_.buckets.back().tied = shares_embedding(layer) && stages_.rank_of_layer(0) != stages_.rank_of_layer(last);
    }
    Bucket& bucket = state_.buckets[open];
    bucket.elements += elements;
    return {open, bucket.elements - elements};
  }

  const StepContext& step_context_;
  const Stages& stages_;
  ModelState& state_;
  std::array<std::int32_t, kStores> open_{};
  /// The rank's first layer of those that share the embedding.
  std::int32_t embedding_holder_ = kNone;
  std::map<std::pair<std::int32_t, Store>, std::int32_t> units_;
};

/// Bytes for each weight, with its scales and any second copy for the backward pass. Scales over a tensor or over
/// square blocks suit both passes, where those along a row do not.
double quantized_bytes(const StepContext& step_context) {
  switch (step_context.job.precision) {
    case Precision::kMxFp8:
      return 2 * (1 + 1.0 / 32);
    case Precision::kNvFp4:
      return 2 * (0.5 + 1.0 / 16);
    case Precision::kFp8Blockwise:
      return 2;
    default:
      return step_context.overheads.transposes_fp8 ? 2 : 1;
  }
}

void allocate_quantized_copies(const Bucket& bucket, const StepContext& step_context, const std::string& name,
                               Program& program) {
  if (!step_context.job.quantized() || !step_context.framework().caches_quantized_weights || bucket.zero_stage == 3 ||
      !step_context.network().layers[bucket.layer].is_transformer_block() || is_small(bucket.store))
    return;
  const double each = quantized_bytes(step_context) - (size_of(bucket.dtype) == 1 ? 1 : 0);
  const auto bytes = static_cast<std::int64_t>(each * static_cast<double>(bucket.elements));
  if (bytes > 0) program.add_buffer({name + ".quantized", bytes, BufferKind::kParameter, Lifetime::kPersistent});
}

void allocate(Bucket& bucket, const StepContext& step_context, Program& program) {
  bucket.elements = round_up(bucket.elements, bucket.process_groups.shards.size * kShardAlignment);
  const Offload offload = step_context.job.parallel.offload;
  const std::string name =
      step_context.network().layers[bucket.layer].name + std::string(kStoreSuffixes[static_cast<int>(bucket.store)]);
  const auto add = [&](std::string_view what, bool sharded, DType dtype, BufferKind kind, bool on_host) {
    const bool transient = what == "gradient" && bucket.transient_gradient;
    return program.add_buffer(
        {fmt::format("{}.{}", name, what), (sharded ? bucket.shard() : bucket.elements) * size_of(dtype), kind,
         transient ? Lifetime::kTransient : Lifetime::kPersistent, on_host ? Space::kHost : Space::kDevice});
  };
  const bool weights_on_host = bucket.zero_stage == 3 && offload == Offload::kParameters,
             offloaded = offload != Offload::kNone;
  bucket.weights = add("weights", bucket.zero_stage == 3, bucket.stored_dtype, BufferKind::kParameter, weights_on_host);
  allocate_quantized_copies(bucket, step_context, name, program);
  if (!is_trained(bucket.store)) return;
  bucket.gradient = add("gradient", bucket.zero_stage >= 2, bucket.gradient_dtype, BufferKind::kGradient,
                        offloaded && bucket.zero_stage >= 2 && !bucket.tied);
  if (bucket.stored_dtype != DType::kFloat32 || offloaded != weights_on_host)
    bucket.master = add("master", true, DType::kFloat32, BufferKind::kOptimizer, offloaded);
  if (step_context.framework().staging_copy && bucket.zero_stage < 2 && bucket.process_groups.all)
    add("staging", false, step_context.job.dtype(), BufferKind::kGradient, false);
  bucket.mean = add("mean", true, step_context.job.optimizer.moments, BufferKind::kOptimizer, offloaded);
  if (!uses_muon(step_context, bucket.layer, bucket.store))
    bucket.variance = add("variance", true, step_context.job.optimizer.moments, BufferKind::kOptimizer, offloaded);
}

}  // namespace

ModelState allocate_state(const StepContext& step_context, const Stages& stages, LayerLibrary& library,
                          std::int32_t rank, bool short_rank, Program& program) {
  const std::vector<Layer>& layers = step_context.network().layers;
  ModelState state;
  state.code.resize(layers.size());
  state.segments.resize(layers.size());
  BucketFiller filler(step_context, stages, state);
  bool reads_tokens = false;
  for (std::int32_t layer = 0; layer < std::ssize(layers); ++layer) {
    if (stages.rank_of_layer(layer) != rank) continue;
    state.code[layer] = &library.code(layers[layer], stages.variant_of(layer, short_rank));
    reads_tokens |= state.code[layer]->last_use({Port::Kind::kTokens}).has_value();
    filler.add_layer(layer);
  }
  for (Bucket& bucket : state.buckets) allocate(bucket, step_context, program);

  const Batch& batch = step_context.job.batch;
  const std::int64_t token_bytes =
      batch.global / step_context.job.parallel.dp * (batch.seq + 1) * size_of(DType::kInt64);
  if (reads_tokens)
    state.tokens = {program.add_buffer({"input_ids", token_bytes, BufferKind::kInput, Lifetime::kPersistent})};
  state.totals = {program.add_buffer({"totals", 8, BufferKind::kOutput, Lifetime::kPersistent})};
  state.control = {program.add_buffer({"control", 20, BufferKind::kOptimizer, Lifetime::kPersistent})};
  return state;
}

double persistent_bytes(const StepContext& step_context, std::int32_t layer, const LayerCode& code) {
  double bytes = 0;
  for (int store = 0; store < kStores; ++store) {
    if (code.store_elements[store] == 0) continue;
    const Store kept = kept_as(static_cast<Store>(store), step_context.behaviour->unit_of(step_context, layer));
    Bucket sample = empty_bucket(step_context, layer, kept, code.weight_dtype);
    sample.elements = code.store_elements[store];
    Program program;
    allocate(sample, step_context, program);
    const double share = static_cast<double>(code.store_elements[store]) / static_cast<double>(sample.elements);
    for (const Buffer& buffer : program.buffers) {
      if (buffer.lifetime == Lifetime::kPersistent && buffer.space == Space::kDevice)
        bytes += share * static_cast<double>(buffer.bytes);
    }
  }
  return bytes;
}

Address shard_within(Address whole, const Bucket& bucket, DType dtype, Program& program) {
  whole.shift = shift_along(bucket.process_groups.shards, bucket.shard() * size_of(dtype), program);
  return whole;
}

Address weight_shard(const Bucket& bucket, Program& program) {
  return bucket.zero_stage == 3 ? Address{bucket.weights}
                                : shard_within({bucket.weights}, bucket, bucket.stored_dtype, program);
}

Address gradient_shard(const Bucket& bucket, Program& program) {
  return bucket.zero_stage >= 2 ? Address{bucket.gradient}
                                : shard_within({bucket.gradient}, bucket, bucket.gradient_dtype, program);
}

}  // namespace meshwright::training
