#pragma once

#include <cstdint>
#include <vector>

#include "sim/engine/ticks.h"

namespace meshwright::engine {

/// The bytes through each link over time, in a fixed number of bins that widen as time goes on.
class LinkHistory {
 public:
  static constexpr int kBins = 128;

  LinkHistory() = default;
  explicit LinkHistory(std::size_t links) : bins_(links * kBins), links_(links) {}

  /// From this time on, the link carries this many bytes a second.
  void set_usage(std::size_t link, Ticks time, double usage);
  /// Widens the bins until they reach this time.
  void cover(Ticks time);

  /// Puts in a stretch of time in which each link carries these bytes at an even rate. Every link must be idle by now.
  void insert(Ticks at, Ticks duration, const std::vector<double>& carried);

  Ticks bin_width() const { return Ticks{1} << shift_; }
  float bytes(std::size_t link, Ticks bin) const { return bins_[bin * links_.size() + link]; }
  double total(std::size_t link) const { return links_[link].total; }

 private:
  struct Link {
    Ticks since = 0;
    double usage = 0;
    double total = 0;
  };

  int shift_ = 0;
  Ticks latest_ = 0;         // no bin after this has bytes
  std::vector<float> bins_;  // by bin, then link: all updates go to the latest bin
  std::vector<Link> links_;
};

}  // namespace meshwright::engine
