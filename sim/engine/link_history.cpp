#include "sim/engine/link_history.h"

#include <algorithm>

namespace meshwright::engine {

void LinkHistory::cover(Ticks time) {
  int more = 0;
  while ((time - 1) >> (shift_ + more) >= kBins) ++more;
  if (more == 0) return;
  shift_ += more;
  for (std::size_t link = 0; link < totals_.size(); ++link) {
    if (totals_[link] == 0) continue;
    float* bins = &bins_[link * kBins];
    for (std::int64_t bin = 1; bin < kBins; ++bin) {
      const float bytes = bins[bin];
      bins[bin] = 0;
      bins[bin >> more] += bytes;
    }
  }
}

void LinkHistory::add(std::span<const Share> shares, Ticks from, Ticks to, double bytes) {
  if (to <= from) return;
  cover(to);
  for (const Share& share : shares) totals_[share.link] += bytes * share.weight;
  const double rate = bytes / static_cast<double>(to - from);
  for (Ticks bin = from >> shift_; bin << shift_ < to; ++bin) {
    const double moved = rate * static_cast<double>(std::min(to, (bin + 1) << shift_) - std::max(from, bin << shift_));
    for (const Share& share : shares) {
      bins_[static_cast<std::size_t>(share.link) * kBins + bin] += static_cast<float>(moved * share.weight);
    }
  }
}

}  // namespace meshwright::engine
