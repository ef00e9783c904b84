#include "sim/engine/sharing/link_history.h"

#include <algorithm>
#include <utility>

namespace meshwright::engine {

void LinkHistory::cover(Ticks time) {
  int more = 0;
  while ((time - 1) >> (shift_ + more) >= kBins) ++more;
  if (more == 0) return;
  shift_ += more;
  for (std::size_t link = 0; link < links_.size(); ++link) {
    if (links_[link].total == 0) continue;
    float* bins = &bins_[link * kBins];
    for (std::int64_t bin = 1; bin < kBins; ++bin) {
      const float bytes = bins[bin];
      bins[bin] = 0;
      bins[bin >> more] += bytes;
    }
  }
}

void LinkHistory::set_usage(std::size_t link, Ticks time, double usage) {
  if (usage == links_[link].usage) return;
  const Ticks from = std::exchange(links_[link].since, time);
  const double bytes_per_tick = std::exchange(links_[link].usage, usage) / kTicksPerSecond;
  if (bytes_per_tick <= 0) return;
  cover(time);
  links_[link].total += bytes_per_tick * static_cast<double>(time - from);
  for (Ticks bin = from >> shift_; bin << shift_ < time; ++bin) {
    const Ticks within = std::min(time, (bin + 1) << shift_) - std::max(from, bin << shift_);
    bins_[link * kBins + bin] += static_cast<float>(bytes_per_tick * static_cast<double>(within));
  }
}

}  // namespace meshwright::engine
