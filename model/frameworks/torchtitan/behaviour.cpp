#include <algorithm>
#include <map>
#include <set>

#include "model/frameworks/common/behaviours.h"
#include "model/frameworks/common/held_elements.h"
#include "model/frameworks/torchtitan/fsdp2.h"
#include "model/plan/kernels.h"
#include "model/training/state/optimizer.h"

// torchtitan 0.3 on PyTorch's fully_shard. The embedding, each block, and the final norm with the head are units that
// are gathered and reduced as a whole. tests/interop/torchtitan_step.py holds this against the real step.
namespace meshwright::training {
namespace {

using Kind = Layer::Kind;

/// What the passes of a step share.
struct Units {
  RankState& rank;
  /// Under a pipeline, weights and float32 gradients are whole from a stage's first pass to its last.
  bool pipelined = false;
  /// By bucket: the slot that holds its weights from a forward pass to the backward, or kNone.
  std::vector<std::int32_t> slots;
  /// By bucket, under a pipeline.
  std::vector<Address> weights, gradients;

  const Bucket& bucket(std::int32_t index) const { return rank.state.buckets[index]; }
  Kind kind_of(std::int32_t layer) const { return rank.step_context.network().layers[layer].kind; }
  std::int64_t copies(std::int32_t index) const { return fsdp2::copies_of(rank.step_context, bucket(index)); }
  std::int64_t whole_bytes(std::int32_t index) const { return copies(index) * bucket(index).whole_bytes(); }
  std::set<std::int32_t> buckets_of(std::int32_t layer) const {
    std::set<std::int32_t> found;
    for (const Segment& segment : rank.state.segments[layer]) {
      if (segment.bucket != kNone) found.insert(segment.bucket);
    }
    return found;
  }
  /// Whether the chunked loss manages the bucket: it gathers and frees the head itself, apart from the final norm.
  bool is_chunked(std::int32_t index) const {
    const auto head = static_cast<std::int32_t>(rank.state.code.size()) - 1;
    return rank.step_context.job.loss == LossKind::kChunked && !pipelined && buckets_of(head).contains(index);
  }
};

class Fsdp2Pass final : public PassHooks {
 public:
  Fsdp2Pass(Units& units, const StagePass& pass, std::vector<Visit>& visits, OpList& list)
      : units_(units), rank_(units.rank), pass_(pass), visits_(visits), list_(list), reducer_(list) {
    for (std::size_t visit = 0; visit < visits.size(); ++visit) {
      for (const std::int32_t bucket : units.buckets_of(visits[visit].layer)) {
        plan_weights(visit, bucket);
        last_visit_[bucket] = visit;
      }
    }
  }

  /// Waits for the unit's weights, and starts on the next unit's.
  void before(std::size_t index) override {
    Visit& visit = visits_[index];
    ready_ = list_.last_compute();
    issue_through(index);
    for (; finished_ < fetches_.size() && fetches_[finished_].visit == index; ++finished_) {
      const Fetch& fetch = fetches_[finished_];
      fsdp2::finish_gather(units_.bucket(fetch.bucket), units_.copies(fetch.bucket), fetch.gather, fetch.whole, list_);
    }
    ready_ = list_.last_compute();
    // The loss's backward pass is over, and its tensors gone, before the head's begins and prefetches.
    if (pass_.phase == Phase::kForward || units_.kind_of(visit.layer) != Kind::kHead) prefetch();
    for (const std::int32_t store : rank_.stores_at(visit, Port::Kind::kWeights)) {
      const Segment& segment = rank_.segment_of(visit, store);
      visit.weights[store] =
          places_.at({index, segment.bucket}) + segment.offset * size_of(units_.bucket(segment.bucket).dtype);
    }
    for (const std::int32_t store : rank_.stores_at(visit, Port::Kind::kGradients)) place_gradient(visit, store);
  }

  void after(std::size_t index, OpIndex /*done*/) override {
    const Visit& visit = visits_[index];
    if (pass_.phase != Phase::kForward && units_.kind_of(visit.layer) == Kind::kHead) prefetch();
    sum_partial_gradients(visit);
    bool released = false;
    for (const std::int32_t bucket : units_.buckets_of(visit.layer)) {
      const bool chunked = units_.is_chunked(bucket) && units_.kind_of(visit.layer) == Kind::kHead;
      if (last_visit_[bucket] != index && !chunked) continue;
      const BufferId weights = places_.at({index, bucket}).buffer;
      if (!chunked && !units_.pipelined) list_.join({}, {weights});
      // The final norm's own small reduction waits for the head's.
      if (!chunked && units_.is_chunked(bucket) && pass_.phase != Phase::kForward) reducer_.release_input();
      if (terms_[bucket].empty()) continue;
      if (units_.pipelined) {
        accumulate(bucket);
        continue;
      }
      if (!std::exchange(released, true)) reducer_.release_input();
      if (chunked) add_up_chunks(bucket);
      reducer_.reduce(units_.bucket(bucket), std::exchange(terms_[bucket], {}), chunked ? DType::kFloat32 : dtype(),
                      pass_.first_gradient && reduced_.insert(bucket).second,
                      chunked ? std::vector{weights} : std::vector<BufferId>{});
    }
  }

  /// A pipeline reduces a stage's gradients after its last backward pass.
  void end() override {
    for (const auto& [bucket, visit] : last_visit_) {
      if (!units_.pipelined || !pass_.last_gradient) break;
      list_.join({}, {units_.weights[bucket].buffer});
      if (units_.gradients[bucket].buffer == kNone) continue;
      reducer_.release_input();
      reducer_.reduce(units_.bucket(bucket), {units_.gradients[bucket]}, DType::kFloat32, true);
    }
    reducer_.finish();
  }

 private:
  struct Fetch {
    std::size_t visit = 0;
    std::int32_t bucket = 0;
    Address whole;
    bool prefetched = true;
    fsdp2::Gather gather;
  };

  DType dtype() const { return rank_.step_context.job.dtype(); }

  /// Settles where the visit finds the bucket's weights, and whether they must be gathered for it.
  void plan_weights(std::size_t visit, std::int32_t bucket) {
    const bool forward = pass_.phase == Phase::kForward, chunked = units_.is_chunked(bucket);
    const bool head = units_.kind_of(visits_[visit].layer) == Kind::kHead;
    const bool seen = last_visit_.contains(bucket);
    const bool follows_head = seen && units_.kind_of(visits_[last_visit_[bucket]].layer) == Kind::kHead;
    Address& whole = places_[{visit, bucket}];
    bool gathers = true;
    if (seen && !(chunked && head != follows_head)) {
      whole = places_.at({last_visit_[bucket], bucket});
      gathers = false;
    } else if (units_.pipelined) {
      whole = units_.weights[bucket];
      gathers = pass_.first_forward;
    } else if (units_.slots[bucket] != kNone && (!chunked || head)) {
      whole = pass_.address_of(units_.slots[bucket]);
      gathers = forward;
    } else {
      whole = list_.temporary("gathered", units_.whole_bytes(bucket), BufferKind::kParameter);
    }
    if (gathers) fetches_.push_back({visit, bucket, whole, !(chunked && seen)});
  }

  void prefetch() {
    if (finished_ < fetches_.size() && fetches_[finished_].prefetched && rank_.step_context.framework().prefetch > 0)
      issue_through(fetches_[finished_].visit);
  }

  void issue_through(std::size_t visit) {
    for (; issued_ < fetches_.size() && fetches_[issued_].visit <= visit; ++issued_) {
      Fetch& fetch = fetches_[issued_];
      fetch.gather = fsdp2::issue_gather(units_.bucket(fetch.bucket), units_.copies(fetch.bucket), ready_, list_);
    }
  }

  /// Autograd makes a unit's gradients in the weights' type. Each user of a tied embedding makes its own.
  void place_gradient(Visit& visit, std::int32_t store) {
    const Segment& segment = rank_.segment_of(visit, store);
    const Bucket& bucket = units_.bucket(segment.bucket);
    if (pass_.phase == Phase::kBackwardInput) {  // the few that do not wait for the weights' pass
      visit.gradients[store] = units_.gradients[segment.bucket] + segment.offset * size_of(dtype());
      return;
    }
    std::vector<Address>& terms = terms_[segment.bucket];
    const Kind kind = units_.kind_of(visit.layer);
    const bool chunked = units_.is_chunked(segment.bucket);
    if (chunked && kind != Kind::kHead && kind != Kind::kEmbedding) {
      // The head's gradient has gone by now, and the final norm's follows alone. It is too small to count.
      const std::int64_t elements = rank_.state.code[visit.layer]->store_elements[store];
      visit.gradients[store] = new_gradient(elements, dtype());
      return;
    }
    if (terms.empty() || (kind == Kind::kEmbedding && units_.copies(segment.bucket) > 1))
      terms.push_back(new_gradient(bucket.elements, chunked && kind == Kind::kHead ? DType::kFloat32 : dtype()));
    visit.gradients[store] = terms.back() + segment.offset * size_of(dtype());
  }

  Address new_gradient(std::int64_t elements, DType type) {
    return list_.temporary("gradient", elements * size_of(type), BufferKind::kGradient);
  }

  /// Each chunk's gradient of the head is added to a float32 sum.
  void add_up_chunks(std::int32_t index) {
    const Bucket& bucket = units_.bucket(index);
    const std::int64_t bytes = bucket.elements * (size_of(dtype()) + 2 * size_of(DType::kFloat32));
    const Work work{.bytes = static_cast<double>(bytes * rank_.step_context.framework().loss_chunks)};
    list_.add({.action = Kernel{.name = std::string(kernels::kExtraTraffic), .work = work}, .label = {bucket.layer}});
  }

  void sum_partial_gradients(const Visit& visit) {
    const auto store = static_cast<int>(Store::kPartialGradient);
    const ProcessGroup& process_group = rank_.step_context.process_groups.tensor;
    const Address at = visit.gradients[store];
    if (at.buffer == kNone || !process_group) return;
    const std::int64_t count = rank_.state.code[visit.layer]->store_elements[store];
    list_.add({.action = Collective{CollectiveKind::kAllReduce, process_group.group, at, at, count, dtype()},
               .label = {visit.layer}});
  }

  std::int64_t largest_tensor(const Bucket& bucket) const {
    std::map<const Parameter*, std::int64_t> sizes;  // it stacks a layer's experts
    std::int64_t most = 1;
    for (const HeldTensor& held : rank_.state.code[bucket.layer]->tensors) {
      if (&units_.bucket(rank_.state.segments[bucket.layer][static_cast<int>(held.store)].bucket) == &bucket)
        most = std::max(most, sizes[held.parameter] += held_elements(held));
    }
    return most;
  }

  void accumulate(std::int32_t index) {
    const Bucket& bucket = units_.bucket(index);
    Address& sum = units_.gradients[index];
    for (const Address term : std::exchange(terms_[index], {})) {
      Copy add = plain_copy(term, sum, bucket.elements, dtype(), DType::kFloat32);
      if (!pass_.first_gradient || rank_.stages.split_backward || !reduced_.insert(index).second) {
        add.combine = Reduction::kSum;
        // Autograd widens each parameter's gradient before it adds it.
        list_.join({}, {term.buffer, new_gradient(largest_tensor(bucket), DType::kFloat32).buffer});
      }
      list_.add({.action = std::move(add), .label = {bucket.layer}});
    }
  }

  Units& units_;
  RankState& rank_;
  const StagePass& pass_;
  std::vector<Visit>& visits_;
  OpList& list_;
  fsdp2::Reducer reducer_;
  std::vector<Fetch> fetches_;
  std::size_t issued_ = 0, finished_ = 0;
  OpIndex ready_ = kNone;                                           // what the next gathers wait for
  std::map<std::pair<std::size_t, std::int32_t>, Address> places_;  // by visit and bucket
  /// These three are by bucket. `terms_` are the gradients that await their reduction.
  std::map<std::int32_t, std::size_t> last_visit_;
  std::map<std::int32_t, std::vector<Address>> terms_;
  std::set<std::int32_t> reduced_;
};

class Fsdp2Step final : public StepHooks {
 public:
  explicit Fsdp2Step(RankState& rank) : units_{rank, rank.stages.schedule.stages() > 1 || rank.stages.split_backward} {
    const auto last = static_cast<std::int32_t>(rank.state.code.size()) - 1;
    for (std::int32_t index = 0; index < std::ssize(rank.state.buckets); ++index) {
      const Bucket& bucket = units_.bucket(index);
      if (units_.copies(index) > 1) {
        Buffer twin = rank.program.buffers[bucket.weights];
        twin.name += ".tied";
        rank.program.add_buffer(std::move(twin));
      }
      if (units_.pipelined) {
        const auto add = [&](std::string name, std::int64_t bytes, BufferKind kind) {
          return Address{rank.program.add_buffer({std::move(name), bytes, kind})};
        };
        units_.weights.push_back(add("gathered", units_.whole_bytes(index), BufferKind::kParameter));
        units_.gradients.push_back(
            is_trained(bucket.store)
                ? add("accumulated", bucket.elements * size_of(DType::kFloat32), BufferKind::kGradient)
                : Address{});
        continue;
      }
      // The head's weights would be gathered again at once.
      const bool stays = rank.step_context.job.parallel.zero < 3 || units_.buckets_of(last).contains(index);
      units_.slots.push_back(stays ? rank.add_weight_slot(units_.whole_bytes(index)) : kNone);
    }
  }

  void begin(OpList& list) override {
    list.label = {.phase = Phase::kOptimizer};
    emit_gradient_reset(units_.rank.state, list);
    if (!units_.rank.stages.split_backward) return;
    for (std::int32_t index = 0; index < std::ssize(units_.gradients); ++index) {
      if (units_.gradients[index].buffer != kNone)
        list.add({zero_fill(units_.gradients[index], units_.bucket(index).elements, DType::kFloat32)});
    }
  }
  bool is_written_out(const StagePass& pass) const override {
    return pass.first_gradient || (units_.pipelined && (pass.first_forward || pass.last_gradient));
  }
  std::unique_ptr<PassHooks> open_pass(const StagePass& pass, std::vector<Visit>& visits, OpList& list) override {
    return std::make_unique<Fsdp2Pass>(units_, pass, visits, list);
  }
  void end(const ProcessGroup& tied, OpList& list) override {
    emit_update(units_.rank.step_context, units_.rank.state, tied, list);
  }

 private:
  Units units_;
};

class Torchtitan final : public Behaviour {
 public:
  /// Whatever the stage, a layer's gradient is whole for one pass only, and the state is sharded.
  void adapt(TrainJob& job) const override {
    if (job.parallel.ep == 1) job.moe.dispatcher = MoeOptions::Dispatcher::kAllToAll;  // the others need peers
    job.framework.fp32_gradients = false;
    job.framework.fresh_gradients = true;
    if (job.parallel.zero == 0) job.parallel.shard = 1;
    job.parallel.zero = std::max(job.parallel.zero, 2);
    if (job.parallel.offload != Offload::kNone) job.parallel.offload = Offload::kParameters;
  }
  bool is_runnable(const TrainJob& /*job*/) const override { return false; }

  std::int32_t unit_of(const StepContext& step_context, std::int32_t layer) const override {
    const Kind kind = step_context.network().layers[layer].kind;
    if ((kind != Kind::kNorm && kind != Kind::kHead) || step_context.job.parallel.pp > 1) return layer;
    return step_context.network().tied() ? 0 : static_cast<std::int32_t>(step_context.network().layers.size()) - 1;
  }

  void describe(const StepContext& step_context, Bucket& bucket) const override {
    const bool experts = bucket.store == Store::kExpert || bucket.store == Store::kFrozenExpert;
    bucket.process_groups = experts ? step_context.process_groups.experts : step_context.process_groups.dense;
    bucket.zero_stage = 3;
    bucket.stored_dtype = bucket.gradient_dtype = DType::kFloat32;
    bucket.transient_gradient = true;
  }

  std::unique_ptr<StepHooks> open_step(RankState& rank) const override { return std::make_unique<Fsdp2Step>(rank); }
};

}  // namespace

const Behaviour& torchtitan_behaviour() {
  static const Torchtitan behaviour;
  return behaviour;
}

}  // namespace meshwright::training
