#include "sim/engine/sharing/link_history.h"

#include <algorithm>
#include <utility>

namespace meshwright::engine {

void LinkHistory::cover(Ticks time) {
  int more = 0;
  while ((time - 1) >> (shift_ + more) >= kBins) ++more;
  if (more == 0) return;
  shift_ += more;
  const std::size_t links = links_.size();
  const Ticks used = std::min<Ticks>(kBins, (latest_ >> (shift_ - more)) + 1);
  for (Ticks bin = 1; bin < used; ++bin) {
    for (std::size_t link = 0; link < links; ++link)
      bins_[(bin >> more) * links + link] += std::exchange(bins_[bin * links + link], 0);
  }
}

void LinkHistory::set_usage(std::size_t link, Ticks time, double usage) {
  if (usage == links_[link].usage) return;
  const Ticks from = std::exchange(links_[link].since, time);
  const double bytes_per_tick = std::exchange(links_[link].usage, usage) / kTicksPerSecond;
  if (bytes_per_tick <= 0) return;
  cover(time);
  latest_ = std::max(latest_, time);
  links_[link].total += bytes_per_tick * static_cast<double>(time - from);
  for (Ticks bin = from >> shift_; bin << shift_ < time; ++bin) {
    const Ticks within = std::min(time, (bin + 1) << shift_) - std::max(from, bin << shift_);
    bins_[bin * links_.size() + link] += static_cast<float>(bytes_per_tick * static_cast<double>(within));
  }
}

void LinkHistory::insert(Ticks at, Ticks duration, const std::vector<double>& carried) {
  LinkHistory longer(links_.size());
  for (std::size_t link = 0; link < links_.size(); ++link) {
    if (links_[link].total == 0) continue;
    const Ticks end = links_[link].since;
    const auto usage_at = [&](Ticks time) {
      const Ticks from = time >> shift_ << shift_;
      return time < end ? bytes(link, time >> shift_) / to_seconds(std::min(bin_width(), end - from)) : 0;
    };
    const auto replay = [&](Ticks from, Ticks to, Ticks later) {
      for (Ticks time = from; time < to; time = ((time >> shift_) + 1) << shift_)
        longer.set_usage(link, time + later, usage_at(time));
      longer.set_usage(link, std::max(from, to) + later, 0);
    };
    replay(0, std::min(at, end), 0);
    longer.set_usage(link, at, carried[link] / to_seconds(duration));
    replay(at, end, duration);
    longer.links_[link].total = links_[link].total + carried[link];
  }
  *this = std::move(longer);
}

}  // namespace meshwright::engine
