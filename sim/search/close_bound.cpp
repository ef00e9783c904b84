#include "sim/search/close_bound.h"

#include <algorithm>

#include "model/pipeline/timetable.h"
#include "model/training/state/optimizer.h"
#include "model/training/state/sharding.h"

namespace meshwright::search {
namespace {

using namespace training;

constexpr double kNotYet = -1;

/// One pass of a stage. Times count from its start.
struct PassFloor {
  double result_s = 0;  // until the next stage can be sent its input
  double busy_s = 0;    // until the rank can go on
  /// If it is the stage's last gradient: the time that its buckets take to reduce, and when they are done.
  double reduce_s = 0;
  double reduced_s = 0;
};

struct StageFloor {
  LayerFloor layers;
  std::array<PassFloor, 4> passes;  // from Phase::kForward on
  /// From the start of the step, until the first forward pass could end for the weights that it waits for.
  double gathered_s = 0;
  /// From the stage before and from the one after, or kNotYet if it does not wait for that.
  double input_hop_s = kNotYet;
  double gradient_hop_s = kNotYet;

  PassFloor& pass(Phase phase) { return passes[static_cast<int>(phase) - static_cast<int>(Phase::kForward)]; }
};

struct RankFloor {
  double clock_s = 0;
  double reduced_s = 0;
  double finish_s = 0;  // of all that follows the reduction
  double bytes = 0;
  std::size_t next = 0;  // in its row
};

class CloseBound {
 public:
  CloseBound(const Setting& setting, const Floors& floors, const CostModel& cost, CancelToken cancel)
      : setting_(setting),
        floors_(floors),
        library_(setting.layer_context()),
        layers_(setting, floors),
        stages_(make_stages(setting, library_, cost, cancel)),
        stage_floors_(stages_.schedule.stages()),
        layer_floors_(setting.network().layers.size()) {}

  Bound find() {
    for (std::int32_t rank = 0; rank < stages_.schedule.ranks(); ++rank) add_rank(rank);
    add_hops();
    run_schedule();
    double seconds = 0, bytes = 0;
    for (const RankFloor& rank : ranks_) {
      seconds = std::max(seconds, std::max(rank.clock_s, rank.reduced_s) + rank.finish_s);
      bytes = std::max(bytes, rank.bytes);
    }
    return safe_bound(seconds, bytes, setting_.framework());
  }

 private:
  struct BucketFloor {
    double gather_s = 0, scatter_s = 0, reduce_s = 0;
    /// When its gather at the start of the step is done.
    double gathered_s = 0;
  };

  /// Of the ops that `emit` writes.
  template <typename Emit>
  double price(Program& program, const Emit& emit) const {
    program.ops().clear();
    OpList list(program, Section::kStep);
    emit(list);
    return floors_.of_ops(program.ops(), &program);
  }

  void price_buckets(const ModelState& state, Program& program, RankFloor& rank) {
    const Framework& framework = setting_.framework();
    const Address whole = state.totals;  // stands for any memory on the device
    buckets_.assign(state.buckets.size(), {});
    double gathered_s = 0;
    for (std::size_t i = 0; i < buckets_.size(); ++i) {
      const Bucket& bucket = state.buckets[i];
      BucketFloor& floor = buckets_[i];
      const bool early = is_regathered(bucket) && framework.overlap_gather;
      if (early || bucket.level == 3)
        floor.gather_s = price(program, [&](OpList& list) { gather_weights(bucket, whole, {list}); });
      if (early) floor.gathered_s = gathered_s += floor.gather_s;
      if (!is_trained(bucket.store)) continue;
      if (bucket.level >= 2)
        floor.scatter_s = price(program, [&](OpList& list) { scatter_gradient(bucket, whole, {list}); });
      // This store's reduction is partly on another stream, and a tied bucket's comes with another stage.
      if (bucket.store == Store::kPartial || (bucket.users > 1 && bucket.level >= 2)) continue;
      const double reduce_s = price(program, [&](OpList& list) { reduce_gradient(setting_, bucket, {list}); });
      // Beside the scatters of each layer, a reduction would share their stream.
      if (!framework.overlap_reduce) rank.finish_s += reduce_s;
      floor.reduce_s = framework.overlap_reduce && bucket.level < 2 ? reduce_s : 0;
    }
  }

  /// Adds a layer's turn to a pass, whose gathers and scatters run on streams of their own.
  struct PassClocks {
    double compute_s = 0, gather_s = 0, scatter_s = 0;
    PassFloor floor;
  };
  void visit(const ModelState& state, std::int32_t layer, Pass pass, PassClocks& clocks) const {
    const auto bucket_of = [&](Port port) { return state.segments[layer][port.index].bucket; };
    const std::vector<Port>& ports = state.code[layer]->ports_of(pass);
    for (const Port port : ports) {
      if (port.kind == Port::Kind::kWeights && state.buckets[bucket_of(port)].level == 3)
        clocks.gather_s += buckets_[bucket_of(port)].gather_s;
    }
    clocks.compute_s =
        std::max(clocks.compute_s, clocks.gather_s) + layer_floors_[layer]->device_s[static_cast<int>(pass)];
    for (const Port port : ports) {
      if (port.kind != Port::Kind::kGradients) continue;
      clocks.scatter_s = std::max(clocks.scatter_s, clocks.compute_s) + buckets_[bucket_of(port)].scatter_s;
      if (!setting_.framework().overlap_reduce) clocks.compute_s = clocks.scatter_s;
    }
    if (pass != (stages_.split_backward ? Pass::kWeight : Pass::kInput)) return;
    for (const Segment& segment : state.segments[layer]) {
      if (segment.bucket == kNone || state.buckets[segment.bucket].layer != layer) continue;
      const double reduce_s = buckets_[segment.bucket].reduce_s;
      if (reduce_s == 0 || is_shared_head(state, layer)) continue;
      clocks.floor.reduce_s += reduce_s;
      clocks.floor.reduced_s = std::max(clocks.floor.reduced_s, clocks.compute_s) + reduce_s;
    }
  }

  /// Whether the layer is the embedding, and a tied head on its rank may finish their gradient after it.
  bool is_shared_head(const ModelState& state, std::int32_t layer) const {
    return layer == 0 && stages_.split_backward && state.code.back() != nullptr &&
           setting_.network().shares_embedding();
  }

  PassFloor pass_floor(const ModelState& state, std::int32_t stage, Phase phase) const {
    const std::int32_t first = stages_.starts[stage], end = stages_.starts[stage + 1];
    const double overhead_s =
        phase == Phase::kBackwardWeight ? 0 : floors_.of_wait(setting_.framework().microbatch_overhead_s);
    PassClocks clocks{overhead_s, overhead_s};
    for (std::int32_t i = 0; i < end - first; ++i) {
      const std::int32_t layer = phase == Phase::kForward ? first + i : end - 1 - i;
      if (phase != Phase::kBackwardWeight)
        visit(state, layer, phase == Phase::kForward ? Pass::kForward : Pass::kInput, clocks);
      if (phase == Phase::kBackwardWeight || (phase == Phase::kBackward && stages_.split_backward))
        visit(state, layer, Pass::kWeight, clocks);
    }
    clocks.floor.result_s = std::max(clocks.compute_s, layers_.pass_seconds(stage_floors_[stage].layers, phase));
    clocks.floor.busy_s = std::max(clocks.floor.result_s, clocks.scatter_s);
    return clocks.floor;
  }

  void add_stage(const ModelState& state, std::int32_t stage) {
    StageFloor& floor = stage_floors_[stage];
    for (std::int32_t layer = stages_.starts[stage]; layer < stages_.starts[stage + 1]; ++layer) {
      const LayerCode& code = *state.code[layer];
      layer_floors_[layer] = &layers_.of(setting_.network().layers[layer], stages_.variant_of(layer), code);
      floor.layers += *layer_floors_[layer];
      for (const Port port : code.ports_of(Pass::kForward)) {
        if (port.kind == Port::Kind::kWeights)
          floor.gathered_s = std::max(floor.gathered_s, buckets_[state.segments[layer][port.index].bucket].gathered_s);
      }
      floor.gathered_s += layer_floors_[layer]->device_s[static_cast<int>(Pass::kForward)];
    }
    for (const Phase phase : {Phase::kForward, Phase::kBackward, Phase::kBackwardInput, Phase::kBackwardWeight})
      floor.pass(phase) = pass_floor(state, stage, phase);
  }

  double most_held(std::int32_t rank) const {
    double held = 0, most = 0;
    for (const Action& action : stages_.schedule.rows[rank]) {
      const LayerFloor& stage = stage_floors_[action.stage].layers;
      held += action.phase == Phase::kForward          ? stage.held
              : action.phase == Phase::kBackward       ? -stage.held
              : action.phase == Phase::kBackwardWeight ? -stage.deferred
                                                       : stage.deferred - stage.held;
      most = std::max(most, held);
    }
    return most;
  }

  void add_rank(std::int32_t rank) {
    Program program;
    const ModelState state = allocate_state(setting_, stages_, library_, rank, false, program);
    RankFloor& floor = ranks_.emplace_back();
    for (const Buffer& buffer : program.buffers)
      floor.bytes += buffer.space == Space::kDevice ? static_cast<double>(buffer.bytes) : 0;
    price_buckets(state, program, floor);
    floor.clock_s = price(program, [&](OpList& list) { emit_gradient_reset(state, list); });
    floor.finish_s += price(program, [&](OpList& list) { emit_update(setting_, state, {}, list); }) +
                      floors_.of_wait(setting_.framework().step_overhead_s);
    for (const std::int32_t stage : stages_.schedule.stages_of(rank)) add_stage(state, stage);
    floor.bytes += most_held(rank);
  }

  void add_hops() {
    const std::vector<std::int32_t>& rank_of = stages_.schedule.rank_of_stage;
    const bool sliced = setting_.framework().scatter_pipeline && !setting_.sequence_parallel();
    for (std::size_t link = 0; link < stages_.links.size(); ++link) {
      const StageEdge& edge = stages_.edges[link];
      if (edge.to != edge.from + 1) continue;
      const std::int64_t bytes =
          stages_.outputs[stages_.links[link].layer].bytes / (sliced ? setting_.teams.tensor.size : 1);
      double& input_s = stage_floors_[edge.to].input_hop_s;
      double& gradient_s = stage_floors_[edge.from].gradient_hop_s;
      input_s = std::max(input_s, floors_.of_hop(rank_of[edge.from], rank_of[edge.to], bytes));
      if (edge.gradient) gradient_s = std::max(gradient_s, floors_.of_hop(rank_of[edge.to], rank_of[edge.from], bytes));
    }
  }

  /// Runs the rank's actions until one lacks its input. Returns whether any ran.
  bool advance(std::int32_t index, ActionTable<double>& results, std::vector<std::int32_t>& gradients_left) {
    RankFloor& rank = ranks_[index];
    const std::vector<Action>& row = stages_.schedule.rows[index];
    const std::size_t from = rank.next;
    for (; rank.next < row.size(); ++rank.next) {
      const Action& action = row[rank.next];
      StageFloor& stage = stage_floors_[action.stage];
      const bool forward = action.phase == Phase::kForward;
      const double hop_s = forward ? stage.input_hop_s : stage.gradient_hop_s;
      double start_s = rank.clock_s;
      if (hop_s != kNotYet && action.phase != Phase::kBackwardWeight) {
        const double sent_s = results[{action.phase, action.stage + (forward ? -1 : 1), action.microbatch}];
        if (sent_s == kNotYet) break;
        start_s = std::max(start_s, sent_s + hop_s);
      }
      const PassFloor& pass = stage.pass(action.phase);
      results[action] = std::max(start_s + pass.result_s, forward ? stage.gathered_s : 0);
      rank.clock_s = std::max(results[action], start_s + pass.busy_s);
      if (!forward && action.phase != Phase::kBackwardInput && --gradients_left[action.stage] == 0)
        rank.reduced_s = std::max(rank.reduced_s + pass.reduce_s, start_s + pass.reduced_s);
    }
    return rank.next > from;
  }

  void run_schedule() {
    const Schedule& schedule = stages_.schedule;
    ActionTable<double> results(schedule, kNotYet);
    std::vector<std::int32_t> gradients_left(schedule.stages(), schedule.microbatches);
    for (bool moved = true; std::exchange(moved, false);) {
      for (std::int32_t rank = 0; rank < schedule.ranks(); ++rank) moved |= advance(rank, results, gradients_left);
      for (std::int32_t rank = schedule.ranks(); rank-- > 0;) moved |= advance(rank, results, gradients_left);
    }
  }

  const Setting& setting_;
  const Floors& floors_;
  LayerLibrary library_;
  LayerFloors layers_;
  Stages stages_;
  std::vector<StageFloor> stage_floors_;
  std::vector<const LayerFloor*> layer_floors_;
  std::vector<BucketFloor> buckets_;  // of the rank that is being added
  std::vector<RankFloor> ranks_;
};

}  // namespace

Bound close_bound(const Setting& setting, const Floors& floors, const CostModel& cost, CancelToken cancel) {
  return CloseBound(setting, floors, cost, cancel).find();
}

}  // namespace meshwright::search
