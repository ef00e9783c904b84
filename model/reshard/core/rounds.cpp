#include "model/reshard/core/rounds.h"

namespace meshwright::reshard {
namespace {

constexpr std::int64_t kMostRounds = 1 << 20;

/// The bytes that each rank must stage.
class Staging {
 public:
  explicit Staging(Rank ranks) : bytes(ranks), first_source_(ranks) {}

  void add(const Hop& hop, bool combined) {
    if (hop.from->rank == hop.to->rank) return;
    const View*& first = first_source_[hop.from->rank];
    if (first == nullptr) first = hop.from;
    // A rank that sends from one view alone has nothing to fuse.
    const bool fused = bytes_of(hop) < kSmallHopBytes && first != hop.from;
    const std::tuple source{hop.from, hop.slice.box.data(), hop.slice.first, hop.slice.count};
    if (fused || (source != last_source_ && !in_place(*hop.from, hop))) bytes[hop.from->rank] += aligned(bytes_of(hop));
    if (fused || combined || !in_place(*hop.to, hop)) bytes[hop.to->rank] += aligned(bytes_of(hop));
    last_source_ = source;
  }

  std::vector<std::int64_t> bytes;

 private:
  std::vector<const View*> first_source_;
  std::tuple<const View*, const Interval*, std::int64_t, std::int64_t> last_source_;  // which later hops share
};

}  // namespace

std::int64_t rounds_needed(const std::vector<Hop>& hops, const std::vector<Total>& totals, const Emitter& emitter) {
  Staging staging(emitter.ranks());
  for (const Hop& hop : hops) staging.add(hop, false);
  for (const Total& total : totals) {
    bool combined = false;
    for (const View* term : total.terms) {
      staging.add({total.slice, term, total.to, total.to->dtype}, combined);
      combined = combined || term->rank != total.to->rank;
    }
  }
  std::int64_t rounds = 1, fillings = 0;
  for (Rank rank = 0; rank < emitter.ranks(); ++rank) {
    // A little slack keeps uneven portions from spilling into waves of their own.
    const std::int64_t room = emitter.room(rank);
    emitter.refuse_beyond_limit((fillings += staging.bytes[rank] / room) / 2);  // a transfer fills at most two
    if (staging.bytes[rank] > room) rounds = std::max(rounds, divide_up(staging.bytes[rank], room - room / 16));
  }
  return std::min(rounds, kMostRounds);
}

}  // namespace meshwright::reshard
