#pragma once

#include <cstdint>
#include <span>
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
  void insert(Ticks at, Ticks duration, const std::vector<double>& bytes);

  Ticks bin_width() const { return Ticks{1} << shift_; }
  std::span<const float> bins(std::size_t link) const { return std::span(bins_).subspan(link * kBins, kBins); }
  double total(std::size_t link) const { return links_[link].total; }

 private:
  struct Link {
    Ticks since = 0;
    double usage = 0;
    double total = 0;
  };

  int shift_ = 0;
  std::vector<float> bins_;
  std::vector<Link> links_;
};

}  // namespace meshwright::engine
