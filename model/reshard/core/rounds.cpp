#include "model/reshard/core/rounds.h"

namespace meshwright::reshard {
namespace {

constexpr std::int64_t kMostRounds = 1 << 20;

}  // namespace

std::int64_t rounds_needed(const std::vector<Hop>& hops, const std::vector<Total>& totals, const Emitter& emitter) {
  std::vector<std::int64_t> staged(emitter.ranks());
  const Hop* before = nullptr;
  for (const Hop& hop : hops) {
    if (hop.from->rank == hop.to->rank) continue;
    const bool packed_already = before != nullptr && before->from == hop.from &&
                                before->slice.box.data() == hop.slice.box.data() &&
                                before->slice.first == hop.slice.first;
    if (!packed_already && !in_place(*hop.from, hop)) staged[hop.from->rank] += bytes_of(hop);
    if (!in_place(*hop.to, hop)) staged[hop.to->rank] += bytes_of(hop);
    before = &hop;
  }
  for (const Total& total : totals) {
    const std::int64_t bytes = total.slice.count * size_of(total.to->dtype);
    if (gapless_address(*total.to, total.slice)) staged[total.to->rank] -= bytes;
    for (const View* term : total.terms) {
      if (term->rank == total.to->rank) continue;
      staged[total.to->rank] += bytes;
      if (!gapless_address(*term, total.slice)) staged[term->rank] += bytes;
    }
  }
  std::int64_t rounds = 1;
  for (Rank rank = 0; rank < emitter.ranks(); ++rank) {
    // A little slack keeps uneven portions and alignment from spilling into waves of their own.
    const std::int64_t room = emitter.room(rank);
    if (staged[rank] > room) rounds = std::max(rounds, divide_up(staged[rank], room - room / 16));
  }
  return std::min(rounds, kMostRounds);
}

}  // namespace meshwright::reshard
