#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "model/training/activations.h"
#include "model/training/op_list.h"

/// Where a framework decides how the model's state is sharded, and which ops move it. The planner calls these hooks at
/// the places where real frameworks put theirs: around the step, and around each layer's turn in a pass.
namespace meshwright::training {

/// One microbatch through one stage's layers, in one direction.
struct StagePass {
  std::int32_t stage = 0;
  Phase phase = Phase::kForward;
  std::function<Address(std::int32_t slot)> address_of;
  /// Whether it is the stage's first forward pass, and the first or last that gives weight gradients. All are false in
  /// the routine that the other microbatches share.
  bool first_forward = false;
  bool first_gradient = false;
  bool last_gradient = false;
};

/// One layer's turn in a pass.
struct Visit {
  std::int32_t layer = 0;
  Pass pass = Pass::kForward;
  /// The layer's weight gradients are complete after it.
  bool ends_gradient = false;
  /// The hooks fill these. By store: where the layer reads its weights, and where it adds its gradients.
  std::array<Address, kStores> weights, gradients;
  std::vector<OpIndex> waits;
};

/// What one rank's hooks work on.
struct RankState {
  const StepContext& step_context;
  const Stages& stages;
  Program& program;
  ModelState state;
  /// A step's hooks may add slots when they are made, for what outlives a pass.
  Activations activations;

  /// The stores for which the visit has a port of that kind.
  std::vector<std::int32_t> stores_at(const Visit& visit, Port::Kind kind) const;
  const Segment& segment_of(const Visit& visit, std::int32_t store) const { return state.segments[visit.layer][store]; }
  const Bucket& bucket_of(const Visit& visit, std::int32_t store) const {
    return state.buckets[segment_of(visit, store).bucket];
  }
  /// Memory for the bucket's whole weights, once for each microbatch.
  std::int32_t add_weight_slot(std::int64_t bytes);
};

class PassHooks {
 public:
  virtual ~PassHooks() = default;
  virtual void before(std::size_t visit) = 0;
  /// `done` is the layer's op, or kNone if it has none in this pass.
  virtual void after(std::size_t visit, OpIndex done) = 0;
  /// The pass's results are on their way by now.
  virtual void end() = 0;
};

class StepHooks {
 public:
  virtual ~StepHooks() = default;
  virtual void begin(OpList& list) = 0;
  /// Whether the pass differs from other microbatches', or starts communication that must run on after it. A call
  /// ends only when all in it has, so such a pass is written out.
  virtual bool is_written_out(const StagePass& pass) const = 0;
  /// The arguments outlive the hooks.
  virtual std::unique_ptr<PassHooks> open_pass(const StagePass& pass, std::vector<Visit>& visits, OpList& list) = 0;
  /// Finishes the reductions, and updates the weights. `tied` is the two pipeline ranks that hold the embedding.
  virtual void end(const ProcessGroup& tied, OpList& list) = 0;
};

/// The defaults are what `meshwright run` does: flat buckets, in state/flat_buckets.h.
class Behaviour {
 public:
  virtual ~Behaviour() = default;
  /// Rewrites the keys that the framework takes to mean something else.
  virtual void adapt(TrainJob& /*job*/) const {}
  /// Whether its ops make a step that the back ends can compute. If not, a job for real arithmetic gets the default.
  virtual bool is_runnable(const TrainJob& /*job*/) const { return true; }
  /// Layers of one unit have one bucket for all their trained dense parameters. With kNone, buckets fill by size.
  virtual std::int32_t unit_of(const StepContext& /*step_context*/, std::int32_t /*layer*/) const { return kNone; }
  /// Changes how a new bucket is kept.
  virtual void describe(const StepContext& /*step_context*/, Bucket& /*bucket*/) const {}
  virtual std::unique_ptr<StepHooks> open_step(RankState& rank) const;
};

/// For one of behaviour_names(). model/frameworks defines it, so that the planner names no framework.
const Behaviour& behaviour_named(std::string_view name);

}  // namespace meshwright::training
