#pragma once

#include <array>
#include <string>
#include <vector>

#include "model/training/stages.h"

namespace meshwright::training {

/// The parameters of neighbouring layers in one flat buffer, which is cut evenly over `groups.shards`.
struct Bucket {
  /// The layer that it begins with.
  std::int32_t layer = 0;
  Store store = Store::kSharded;
  DataGroups process_groups;
  /// What each rank has only a shard of: from 1 the optimiser's state, from 2 the gradient, and at 3 the weights.
  std::int32_t zero_stage = 0;
  std::int64_t elements = 0;
  /// Two pipeline ranks hold this embedding, and add their gradients up.
  bool tied = false;
  /// Layers that use it. A tied head makes two of one.
  std::int32_t users = 0;
  /// Of the weights as layers read them; of the `weights` buffer; and of the `gradient` buffer.
  DType dtype = DType::kBFloat16, stored_dtype = DType::kBFloat16, gradient_dtype = DType::kFloat32;
  /// The gradient buffer exists only from a step's first backward pass to its update, and the step's hooks fill it.
  bool transient_gradient = false;

  BufferId weights = kNone;
  BufferId gradient = kNone;
  /// Where weights are float32 and beside the optimiser, they are their own master.
  BufferId master = kNone;
  BufferId mean = kNone;
  BufferId variance = kNone;

  std::int64_t shard() const { return elements / process_groups.shards.size; }
  std::int64_t whole_bytes() const { return elements * size_of(dtype); }
};

/// Where one layer's parameters of one store begin.
struct Segment {
  std::int32_t bucket = kNone;
  std::int64_t offset = 0;  // in elements
};

/// All that one rank keeps from step to step.
struct ModelState {
  /// Null for the layers of other ranks.
  std::vector<const LayerCode*> code;
  std::vector<std::array<Segment, kStores>> segments;
  std::vector<Bucket> buckets;
  Address tokens;
  /// The loss, and the sum of the gradient's squares.
  Address totals;
  /// Steps taken, the loss scale and clean steps, the factor that this step's gradient takes, and batches seen.
  Address control;

  Address loss_scale() const { return control + 4; }
  Address factor() const { return control + 12; }
  Address batches() const { return control + 16; }
};

/// Adds the persistent buffers of one pipeline rank to its program.
ModelState allocate_state(const StepContext& step_context, const Stages& stages, LayerLibrary& library,
                          std::int32_t rank, bool short_rank, Program& program);

/// The device memory that a layer's parameters keep from step to step, before any rounding.
double persistent_bytes(const StepContext& step_context, std::int32_t layer, const LayerCode& code);

/// The rank's own shard within memory that holds all of the bucket.
Address shard_within(Address whole, const Bucket& bucket, DType dtype, Program& program);
Address weight_shard(const Bucket& bucket, Program& program);
Address gradient_shard(const Bucket& bucket, Program& program);

}  // namespace meshwright::training
