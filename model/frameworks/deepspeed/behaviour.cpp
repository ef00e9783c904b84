#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "model/frameworks/common/behaviours.h"
#include "model/frameworks/deepspeed/gathered_weights.h"
#include "model/plan/kernels.h"
#include "model/training/state/flat_buckets.h"

// DeepSpeed 0.20's ZeRO. Autograd makes the gradients, which are copied into buckets of `reduce_bucket_size` elements.
// Only stage 3 reduce-scatters those: stages 1 and 2 all-reduce them, and each rank keeps its part.
// tests/interop/deepspeed_step.py holds this against the real step.
namespace meshwright::training {
namespace {

constexpr DType kFloat = DType::kFloat32;
/// `sub_group_size`: stage 3 updates this many elements at a time.
constexpr std::int64_t kSubGroup = 1'000'000'000;
/// Stage 0 has no key for its bucket's elements.
constexpr std::int64_t kPlainBucket = 500'000'000;

/// Whole gradients on their way through the buckets of one backward pass.
class GradientQueue {
 public:
  /// `resident` is the bucket that stage 3 keeps from step to step.
  GradientQueue(const StepContext& step_context, bool starts_sums, Address resident, OpList& list)
      : step_context_(step_context), starts_sums_(starts_sums), list_(list), dtype_(step_context.gradient_dtype()) {
    buffers_[0] = resident;
  }

  static std::int64_t capacity(const StepContext& step_context) {
    const std::int64_t unit = step_context.process_groups.dense.all.size;
    return round_up(
        std::max<std::int64_t>(step_context.framework().bucket_bytes / size_of(step_context.job.dtype()), 1 << 16),
        unit);
  }

  void add(const Bucket& bucket, Address whole) {
    if (!pieces_.empty() && pieces_.front().bucket->process_groups.all.group != bucket.process_groups.all.group)
      flush();
    const std::int64_t most = capacity(step_context_), unit = bucket.process_groups.shards.size;
    for (std::int64_t done = 0; done < bucket.elements;) {
      const std::int64_t count = std::min(bucket.elements - done, (most - filled_) / unit * unit);
      if (count > 0) {
        list_.add(
            {plain_copy(whole + done * size_of(dtype_), buffer() + filled_ * size_of(dtype_), count, dtype_, dtype_),
             kComputeStream,
             {std::exchange(readers_[turn_], kNone)},
             {bucket.layer}});
        pieces_.push_back({&bucket, done, count});
        filled_ += count;
        done += count;
      }
      if (done < bucket.elements) flush();
    }
  }

  void finish() {
    flush();
    std::vector<BufferId> held;
    for (const Address at : buffers_) {
      if (at.buffer != kNone) held.push_back(at.buffer);
    }
    list_.join({last_}, std::move(held));
  }

 private:
  struct Piece {
    const Bucket* bucket;
    std::int64_t first, count;
  };

  bool overlaps() const { return step_context_.framework().overlap_reduce && step_context_.job.parallel.zero > 0; }

  /// Stage 0 flattens as many gradients as there are, where the others take a bucket of the full size.
  Address buffer() {
    if (buffers_[turn_].buffer == kNone) buffers_[turn_] = list_.temporary("bucket", 0, BufferKind::kGradient);
    return buffers_[turn_];
  }

  void flush() {
    if (pieces_.empty()) return;
    const Bucket& first = *pieces_.front().bucket;
    const DataGroups& process_groups = first.process_groups;
    const std::int32_t zero = step_context_.job.parallel.zero;
    std::int64_t& bytes = list_.program().buffers[buffer().buffer].bytes;
    bytes = std::max(bytes, (zero == 0 ? filled_ : capacity(step_context_)) * size_of(dtype_));

    Chain chain(first, {list_, overlaps() ? kReduceStream : kComputeStream, list_.last_compute()});
    Address flat = buffer();
    if (zero > 0 && process_groups.all) {
      flat = list_.temporary("flattened", filled_ * size_of(dtype_), BufferKind::kGradient);
      chain.add(plain_copy(buffer(), flat, filled_, dtype_, dtype_));
    }
    const OpIndex flattened = chain.last();
    const std::int64_t share = filled_ / process_groups.shards.size;
    Address sum = flat;
    if (first.zero_stage >= 2) sum.shift = shift_along(process_groups.shards, share * size_of(dtype_), list_.program());
    if (first.zero_stage == 3) {
      chain.collective(CollectiveKind::kReduceScatter, process_groups.shards, flat, sum, filled_, dtype_);
      chain.all_reduce(process_groups.replicas, sum, share, dtype_);
    } else {
      chain.all_reduce(process_groups.all, flat, filled_, dtype_);
    }
    for (const Piece& piece : pieces_) sum = sum + keep(piece, sum, chain) * size_of(dtype_);
    last_ = chain.last();
    readers_[turn_] = flattened != kNone ? flattened : last_;
    if (overlaps() && zero < 3) turn_ = 1 - turn_;
    pieces_.clear();
    filled_ = 0;
  }

  /// Moves the rank's part of the piece to its gradient, and returns that part's elements. A gradient on the host is
  /// added to on the device.
  std::int64_t keep(const Piece& piece, Address sum, Chain& chain) {
    const Bucket& bucket = *piece.bucket;
    const std::int64_t parts = bucket.zero_stage >= 2 ? bucket.process_groups.shards.size : 1,
                       count = piece.count / parts;
    const Address to{bucket.gradient, kNone, piece.first / parts * size_of(dtype_)};
    const bool adds = bucket.zero_stage >= 2 && !(starts_sums_ && (bucket.users == 1 || bucket.transient_gradient));
    if (!chain.on_host(bucket.gradient)) {
      chain.add(adds ? adding_copy(sum, to, count, dtype_) : plain_copy(sum, to, count, dtype_, dtype_));
      return count;
    }
    if (adds) {
      const Address earlier = list_.temporary("accumulated", count * size_of(dtype_), BufferKind::kGradient);
      chain.add(plain_copy(to, earlier, count, dtype_, dtype_));
      chain.add(adding_copy(earlier, sum, count, dtype_));
    }
    chain.add(plain_copy(sum, to, count, dtype_, dtype_));
    return count;
  }

  const StepContext& step_context_;
  bool starts_sums_;
  OpList& list_;
  DType dtype_;
  /// With `overlap_comm`, stages 1 and 2 fill one bucket while they reduce the other.
  std::array<Address, 2> buffers_;
  std::array<OpIndex, 2> readers_ = {kNone, kNone};
  std::size_t turn_ = 0;
  std::vector<Piece> pieces_;
  std::int64_t filled_ = 0;
  OpIndex last_ = kNone;
};

class ZeroPass final : public FlatPass {
 public:
  ZeroPass(FlatStep& step, const StagePass& pass, std::vector<Visit>& visits, Address resident,
           const std::optional<GatheredWeights>& weights, OpList& list)
      : FlatPass(step, pass, visits, list),
        weights_(weights),
        queue_(step_context_, pass.first_gradient && !rank_.stages.split_backward, resident, list) {
    for (std::size_t visit = 0; visit < visits.size(); ++visit) {
      for (const std::int32_t store : rank_.stores_at(visits[visit], Port::Kind::kGradients))
        last_visit_[rank_.segment_of(visits[visit], store).bucket] = visit;
    }
  }

  void before(std::size_t index) override {
    Visit& visit = visits_[index];
    if (weights_) {
      unfetched_ = weights_->fetch_due(pass_, visits_, index, unfetched_, list_);
      if (rank_.stores_at(visit, Port::Kind::kWeights).empty()) list_.join(std::exchange(visit.waits, {}));
    } else {
      place_weights(index);
    }
    for (const std::int32_t store : rank_.stores_at(visit, Port::Kind::kGradients)) {
      const Segment& segment = rank_.segment_of(visit, store);
      const auto [whole, fresh] = wholes_.try_emplace(segment.bucket);
      if (fresh) whole->second = open_gradient(rank_.state.buckets[segment.bucket]);
      visit.gradients[store] = whole->second + segment.offset * size_of(step_context_.gradient_dtype());
    }
  }

  void after(std::size_t index, OpIndex /*done*/) override {
    for (const auto& [bucket, visit] : last_visit_) {
      if (visit == index && (rank_.state.buckets[bucket].zero_stage >= 2 || reduces_beside())) send(bucket);
    }
  }

  void end() override {
    for (const auto& [bucket, visit] : last_visit_) {
      if (rank_.state.buckets[bucket].zero_stage < 2 && pass_.last_gradient && !reduces_beside()) send(bucket);
    }
    queue_.finish();
  }

 private:
  bool reduces_beside() const {
    return pass_.last_gradient && step_context_.framework().overlap_reduce && step_context_.job.parallel.zero > 0;
  }

  /// Autograd's first result becomes the gradient, so making one costs no time.
  Address open_gradient(const Bucket& bucket) {
    const DType dtype = step_context_.gradient_dtype();
    if (bucket.zero_stage < 2 && !(pass_.first_gradient && bucket.transient_gradient)) return {bucket.gradient};
    const std::int64_t bytes = bucket.elements * size_of(dtype);
    const Address whole =
        bucket.zero_stage < 2 ? Address{bucket.gradient} : list_.temporary("gradient", bytes, BufferKind::kGradient);
    list_.add({.action = Kernel{.name = std::string(kernels::kExtraTraffic),
                                .operands = {{whole, bytes, dtype, Access::kWrite}}},
               .label = {bucket.layer}});
    return whole;
  }

  void send(std::int32_t index) {
    const Bucket& bucket = rank_.state.buckets[index];
    if (bucket.zero_stage >= 2 || bucket.process_groups.all) queue_.add(bucket, wholes_.at(index));
  }

  const std::optional<GatheredWeights>& weights_;
  std::size_t unfetched_ = 0;
  GradientQueue queue_;
  /// Both are by bucket.
  std::map<std::int32_t, std::size_t> last_visit_;
  std::map<std::int32_t, Address> wholes_;
};

class ZeroStep final : public FlatStep {
 public:
  explicit ZeroStep(RankState& rank) : FlatStep(rank) {
    for (Bucket& bucket : rank.state.buckets) {
      if (!is_trained(bucket.store)) continue;
      trained_ += bucket.shard();
      if (!rank.stages.split_backward) continue;
      // Both halves of a split backward pass add to it.
      bucket.transient_gradient = false;
      rank.program.buffers[bucket.gradient].lifetime = Lifetime::kPersistent;
    }
    if (step_context_.job.parallel.zero == 3) {
      resident_ = {rank.program.add_buffer(
          {"bucket", GradientQueue::capacity(step_context_) * size_of(step_context_.gradient_dtype()),
           BufferKind::kGradient, Lifetime::kPersistent})};
    }
    if (GatheredWeights::applies(rank)) weights_.emplace(rank);
    if (step_context_.job.parallel.offload != Offload::kNone) add_pinned_memory();
  }

  bool is_written_out(const StagePass& pass) const override {
    return FlatStep::is_written_out(pass) || pass.first_gradient || pass.last_gradient;
  }
  std::unique_ptr<PassHooks> open_pass(const StagePass& pass, std::vector<Visit>& visits, OpList& list) override {
    return std::make_unique<ZeroPass>(*this, pass, visits, resident_, weights_, list);
  }

  /// On the device, the optimiser reads a float32 copy of the gradient: all of it, or at stage 3 a sub-group's.
  void end(const ProcessGroup& tied, OpList& list) override {
    if (step_context_.job.parallel.offload != Offload::kNone || step_context_.gradient_dtype() == kFloat ||
        trained_ == 0)
      return update(tied, list);
    const std::int64_t bytes = at_a_time() * size_of(kFloat);
    const Address wide = list.temporary("gradient", bytes, BufferKind::kGradient);
    const auto traffic = static_cast<double>(trained_ * (size_of(step_context_.gradient_dtype()) + size_of(kFloat)));
    list.add({Kernel{.name = std::string(kernels::kExtraTraffic),
                     .operands = {{wide, bytes, kFloat, Access::kWrite}},
                     .work = {.bytes = traffic}}});
    update(tied, list);
    list.join({}, {wide.buffer});
  }

 private:
  std::int64_t at_a_time() const {
    return step_context_.job.parallel.zero == 3 ? std::min(trained_, kSubGroup) : trained_;
  }

  /// The host also has float32 gradients. They, the masters and the 16-bit buffers are pinned, and PyTorch rounds each
  /// pinned allocation up to a power of two.
  void add_pinned_memory() {
    const auto slack = [](std::int64_t bytes) {
      return bytes == 0 ? 0 : static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(bytes))) - bytes;
    };
    const auto add = [&](std::string name, std::int64_t bytes, BufferKind kind) {
      if (bytes > 0) rank_.program.add_buffer({std::move(name), bytes, kind, Lifetime::kPersistent, Space::kHost});
    };
    if (trained_ == 0) return;
    const std::int64_t wide = size_of(kFloat), group = at_a_time();
    add("gradient.float32", trained_ * wide, BufferKind::kGradient);
    const std::int64_t of_floats = trained_ / group * slack(group * wide) + slack(trained_ % group * wide);
    add("pinned_rounding", 2 * of_floats + 2 * slack(trained_ * size_of(step_context_.job.dtype())),
        BufferKind::kScratch);
  }

  Address resident_;
  std::optional<GatheredWeights> weights_;
  std::int64_t trained_ = 0;  // elements of the rank's shards
};

class DeepSpeed final : public Behaviour {
 public:
  void adapt(TrainJob& job) const override {
    job.framework.overlap_gather = false;
    // Stage 3's linear layers save their inputs after the matmul, so a checkpoint cannot stop short of the last one.
    if (job.parallel.zero == 3) job.framework.recompute_whole = true;
    if (job.parallel.zero == 0) job.framework.bucket_bytes = kPlainBucket * size_of(job.dtype());
  }
  bool is_runnable(const TrainJob& /*job*/) const override { return false; }
  std::int32_t unit_of(const StepContext& /*step_context*/, std::int32_t layer) const override { return layer; }

  /// Only stage 3 keeps its gradient's memory between steps. A gradient that several passes of a microbatch add to
  /// needs to be there beforehand.
  void describe(const StepContext& step_context, Bucket& bucket) const override {
    const bool shared = step_context.network().shares_embedding() && bucket.layer == 0;
    bucket.transient_gradient = bucket.zero_stage < 3 && step_context.job.parallel.offload == Offload::kNone &&
                                step_context.job.parallel.pp == 1 && !shared;
  }

  std::unique_ptr<StepHooks> open_step(RankState& rank) const override { return std::make_unique<ZeroStep>(rank); }
};

}  // namespace

const Behaviour& deepspeed_behaviour() {
  static const DeepSpeed behaviour;
  return behaviour;
}

}  // namespace meshwright::training
