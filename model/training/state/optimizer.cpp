#include "model/training/state/optimizer.h"

#include "model/plan/kernels.h"
#include "model/training/state/muon.h"
#include "model/training/state/sharding.h"

namespace meshwright::training {
namespace {

constexpr DType kFloat = DType::kFloat32;

Operand floats(Address at, std::int64_t count, Access access) { return {at, count * size_of(kFloat), kFloat, access}; }

class Update {
 public:
  Update(const StepContext& step_context, const ModelState& state, OpList& list)
      : step_context_(step_context),
        state_(state),
        list_(list),
        offloaded_(step_context.job.parallel.offload != Offload::kNone) {
    for (const Bucket& bucket : state.buckets) {
      if (is_trained(bucket.store)) trained_.push_back(&bucket);
    }
  }

  void emit(const ProcessGroup& tied) {
    const Optimizer& optimizer = step_context_.job.optimizer;
    for (const Bucket* bucket : trained_) {
      if (bucket->tied) all_reduce(tied, gradient(*bucket).at, bucket->shard(), bucket->gradient_dtype);
    }
    if (optimizer.clip > 0 || optimizer.loss_scale_interval > 0 || step_context_.framework().gradient_norm)
      sum_squares();
    for (const ProcessGroup& process_group :
         {step_context_.process_groups.tensor, step_context_.process_groups.dense.all,
          step_context_.process_groups.pipeline})
      all_reduce(process_group, state_.totals, 2, kFloat);
    kernel(kernels::kStepControl,
           {floats(state_.totals + 4, 1, Access::kRead), floats(state_.control, 3, Access::kUpdate),
            floats(state_.factor(), 1, Access::kWrite)},
           optimizer.loss_scale_interval, {optimizer.clip});
    count_batch();
    offloaded_ ? update_on_host() : update_on_device();
  }

 private:
  bool on_host(BufferId buffer) const { return list_.program().buffers[buffer].space == Space::kHost; }
  Operand gradient(const Bucket& bucket) const {
    const DType dtype = bucket.gradient_dtype;
    return {gradient_shard(bucket, list_.program()), bucket.shard() * size_of(dtype), dtype};
  }
  Address host_buffer(std::string name, std::int64_t bytes) {
    return list_.temporary(std::move(name), bytes, BufferKind::kScratch, Space::kHost);
  }

  void all_reduce(const ProcessGroup& process_group, Address at, std::int64_t count, DType dtype) {
    if (process_group) list_.add({Collective{CollectiveKind::kAllReduce, process_group.group, at, at, count, dtype}});
  }

  OpIndex kernel(std::string_view name, std::vector<Operand> operands, std::int64_t integer, std::vector<double> reals,
                 NameId layer = kNone, OpIndex after = kNone) {
    Work work{.dtype = kFloat};
    for (const Operand& operand : operands)
      work.bytes += static_cast<double>(operand.bytes) * (operand.access == Access::kUpdate ? 2 : 1);
    work.bytes *= step_context_.framework().optimizer_traffic;
    return list_.add({Kernel{std::string(name), std::move(operands), {{integer}}, std::move(reals), work},
                      kComputeStream,
                      {after},
                      {layer}});
  }

  void count_batch() {
    Copy increment = adding_copy({}, state_.batches(), 1, kFloat);
    increment.fill = 1;
    list_.add({std::move(increment)});
  }

  /// All ranks' sums are added up, so an element that several hold counts for a fraction on each.
  void sum_squares() {
    Address host_total;
    for (const Bucket* bucket : trained_) {
      const bool whole = bucket->store == Store::kReplicated || bucket->store == Store::kPartialGradient;
      const double copies = bucket->process_groups.replicas.size *
                            (whole ? step_context_.process_groups.tensor.size : 1) * (bucket->tied ? 2 : 1);
      if (on_host(bucket->gradient) && host_total.buffer == kNone) {
        host_total = host_buffer("squares", 4);
        list_.add({zero_fill(host_total, 1, kFloat)});
      }
      kernel(
          kernels::kSumSquares,
          {gradient(*bucket), floats(on_host(bucket->gradient) ? host_total : state_.totals + 4, 1, Access::kUpdate)},
          bucket->shard(), {1 / copies}, bucket->layer);
    }
    if (host_total.buffer == kNone) return;
    const Address brought = list_.temporary("squares", 4, BufferKind::kScratch);
    list_.add({plain_copy(host_total, brought, 1, kFloat, kFloat)});
    list_.add({adding_copy(brought, state_.totals + 4, 1, kFloat)});
  }

  /// `control` is a copy of ModelState::control. The new weights go to `copy` as well, unless that is the master.
  OpIndex update(const Bucket& bucket, const Operand& summed, Address control, Address master, Address copy,
                 OpIndex after = kNone) {
    const Optimizer& optimizer = step_context_.job.optimizer;
    const DType dtype = bucket.stored_dtype;
    std::vector<Operand> operands = {summed, floats(control, 1, Access::kRead), floats(control + 12, 1, Access::kRead)};
    operands.push_back(floats(master, bucket.shard(), Access::kUpdate));
    for (const BufferId moment : {bucket.mean, bucket.variance}) {
      if (moment != kNone)
        operands.push_back({{moment}, bucket.shard() * size_of(optimizer.moments), optimizer.moments, Access::kUpdate});
    }
    if (copy != master) operands.push_back({copy, bucket.shard() * size_of(dtype), dtype, Access::kWrite});
    if (bucket.variance == kNone) {
      const Work work{Work::Kind::kMatmul, DType::kBFloat16, orthogonalising_flops(step_context_, state_, bucket)};
      list_.add({Kernel{.name = "orthogonalise", .operands = {summed}, .work = work},
                 kComputeStream,
                 {after},
                 {bucket.layer}});
      return kernel("muon", std::move(operands), bucket.shard(), {}, bucket.layer);
    }
    return kernel(kernels::kAdamW, std::move(operands), bucket.shard(),
                  {optimizer.lr, optimizer.beta1, optimizer.beta2, optimizer.epsilon, optimizer.weight_decay},
                  bucket.layer, after);
  }

  void update_on_device() {
    for (const Bucket* bucket : trained_) {
      const Address weights = weight_shard(*bucket, list_.program());
      update(*bucket, gradient(*bucket), state_.control, bucket->master != kNone ? Address{bucket->master} : weights,
             weights);
    }
  }

  /// Gradients come down and weights go up beside the arithmetic on other buckets.
  void update_on_host() {
    const Address control = host_buffer("control", 16);
    const OpIndex ready = list_.add({plain_copy(state_.control, control, 4, kFloat, kFloat)});
    OpIndex last_upload = kNone;
    std::vector<BufferId> staging;
    for (const Bucket* bucket : trained_) {
      const DType dtype = bucket->stored_dtype;
      Operand summed = gradient(*bucket);
      OpIndex arrived = kNone;
      if (!on_host(bucket->gradient)) {
        const Address staged = host_buffer("gradient", summed.bytes);
        arrived = list_.add({plain_copy(summed.at, staged, bucket->shard(), summed.dtype, summed.dtype),
                             kReduceStream,
                             {ready},
                             {bucket->layer}});
        summed.at = staged;
        staging.push_back(staged.buffer);
      }
      const Address weights = weight_shard(*bucket, list_.program());
      const Address master = bucket->master != kNone ? Address{bucket->master} : weights;
      Address copy = on_host(bucket->weights) ? weights : master;
      if (copy == master && dtype != kFloat) {
        copy = host_buffer("weights", bucket->shard() * size_of(dtype));
        staging.push_back(copy.buffer);
      }
      const OpIndex updated = update(*bucket, summed, control, master, copy, arrived);
      if (copy != weights)
        last_upload = list_.add(
            {plain_copy(copy, weights, bucket->shard(), dtype, dtype), kGatherStream, {updated}, {bucket->layer}});
    }
    list_.join({last_upload}, std::move(staging));
  }

  const StepContext& step_context_;
  const ModelState& state_;
  OpList& list_;
  bool offloaded_;
  std::vector<const Bucket*> trained_;
};

}  // namespace

void emit_weight_setup(const StepContext& step_context, const ModelState& state, OpList& list) {
  for (const Bucket& bucket : state.buckets) {
    if (bucket.master == kNone) continue;
    const DType dtype = bucket.stored_dtype;
    const Address weights = weight_shard(bucket, list.program());
    const Space home = list.program().buffers[bucket.master].space;
    const bool direct = dtype == kFloat || home == list.program().buffers[bucket.weights].space;
    const Address cast =
        direct ? weights : list.temporary("weights", bucket.shard() * size_of(dtype), BufferKind::kScratch, home);
    list.add({plain_copy({bucket.master}, cast, bucket.shard(), kFloat, dtype)});
    if (!direct) list.add({plain_copy(cast, weights, bucket.shard(), dtype, dtype)});
    if (is_regathered(bucket) && !step_context.framework().overlap_gather)
      gather_weights(bucket, {bucket.weights}, {list});
  }
}

void emit_gradient_reset(const ModelState& state, OpList& list) {
  list.add({zero_fill(state.totals, 2, kFloat)});
  for (const Bucket& bucket : state.buckets) {
    if (!is_trained(bucket.store) || bucket.transient_gradient) continue;
    const DType dtype = bucket.gradient_dtype;
    list.add({.action = zero_fill({bucket.gradient}, bucket.zero_stage >= 2 ? bucket.shard() : bucket.elements, dtype),
              .label = {bucket.layer}});
  }
}

void emit_update(const StepContext& step_context, const ModelState& state, const ProcessGroup& tied, OpList& list) {
  Update(step_context, state, list).emit(tied);
}

void emit_weight_finish(const StepContext& step_context, const ModelState& state, OpList& list) {
  for (const Bucket& bucket : state.buckets) {
    if (is_regathered(bucket) && bucket.master == kNone && step_context.framework().overlap_gather)
      gather_weights(bucket, {bucket.weights}, {list});
  }
}

}  // namespace meshwright::training
