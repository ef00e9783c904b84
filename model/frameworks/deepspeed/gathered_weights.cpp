#include "model/frameworks/deepspeed/gathered_weights.h"

#include <algorithm>

#include "model/training/state/sharding.h"

namespace meshwright::training {

bool GatheredWeights::applies(const RankState& rank) {
  return rank.step_context.job.parallel.zero == 3 && rank.stages.starts.size() == 2 && !rank.stages.split_backward;
}

GatheredWeights::GatheredWeights(RankState& rank) : rank_(rank), turns_(coordinate_weights(rank)) {
  for (std::int32_t turn = 0; turn < std::ssize(turns_); ++turn) {
    for (const auto& [bucket, need] : turns_[turn].needs) {
      if (need.kept_from == kNone) continue;
      const auto [earlier, fresh] = slots_.try_emplace({need.kept_from, bucket});
      if (fresh) earlier->second = rank.add_weight_slot(rank.state.buckets[bucket].whole_bytes());
      slots_[{turn, bucket}] = earlier->second;
      if (need.gathered > 0) turns_[turn].issued_in = std::max(turns_[turn].issued_in, need.kept_from + 1);
    }
  }
}

std::size_t GatheredWeights::fetch_due(const StagePass& pass, std::vector<Visit>& visits, std::size_t now,
                                       std::size_t first, OpList& list) const {
  const auto turn = [&](std::size_t visit) { return turn_of(rank_, visits[visit].layer, visits[visit].pass); };
  for (; first < visits.size() && turns_[turn(first)].issued_in <= turn(now); ++first) fetch(pass, visits[first], list);
  return first;
}

/// A bucket that comes afresh brings its small tensors along, though DeepSpeed gathers those only once a step.
void GatheredWeights::fetch(const StagePass& pass, Visit& visit, OpList& list) const {
  const std::int32_t turn = turn_of(rank_, visit.layer, visit.pass);
  const std::vector<std::int32_t> read = rank_.stores_at(visit, Port::Kind::kWeights);
  const StreamId stream = rank_.step_context.framework().overlap_reduce ? kGatherStream : kComputeStream;
  std::map<std::int32_t, Address> wholes;  // by bucket
  for (std::int32_t store = 0; store < kStores; ++store) {
    const Segment& segment = rank_.segment_of(visit, store);
    const auto needed = turns_[turn].needs.find(segment.bucket);
    // Its hooks gather an embedding for the backward pass too, which does not read it.
    if (needed == turns_[turn].needs.end() && std::ranges::count(read, store) == 0) continue;
    const Bucket& bucket = rank_.state.buckets[segment.bucket];
    const auto [whole, fresh] = wholes.try_emplace(segment.bucket, Address{bucket.weights});
    if (fresh && bucket.zero_stage == 3) {
      const WeightTurn::Need need = needed == turns_[turn].needs.end() ? WeightTurn::Need{} : needed->second;
      const auto slot = slots_.find({turn, segment.bucket});
      whole->second = slot != slots_.end() ? pass.address_of(slot->second)
                                           : list.temporary("gathered", bucket.whole_bytes(), BufferKind::kParameter);
      Bucket part = bucket;
      for (std::int64_t left = std::max(need.gathered, need.kept_from == kNone ? bucket.elements : 0); left > 0;
           left -= part.elements) {
        part.elements = std::min(bucket.elements, round_up(left, bucket.process_groups.shards.size));
        visit.waits.push_back(gather_weights(part, whole->second, {list, stream, list.last_compute()}));
      }
    }
    visit.weights[store] = whole->second + segment.offset * size_of(bucket.dtype);
  }
}

}  // namespace meshwright::training
