#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sim/engine/max_min.h"
#include "sim/engine/ticks.h"

namespace meshwright::engine {

/// The bytes through each link over time, in a fixed number of bins that widen as time goes on.
class LinkHistory {
 public:
  static constexpr int kBins = 128;

  LinkHistory() = default;
  explicit LinkHistory(std::size_t links) : bins_(links * kBins), totals_(links) {}

  /// A flow moved `bytes` at a steady rate between these times.
  void add(std::span<const Share> shares, Ticks from, Ticks to, double bytes);
  /// Widens the bins until they reach this time.
  void cover(Ticks time);

  Ticks bin_width() const { return Ticks{1} << shift_; }
  std::span<const float> bins(std::size_t link) const { return std::span(bins_).subspan(link * kBins, kBins); }
  double total(std::size_t link) const { return totals_[link]; }

 private:
  int shift_ = 0;
  std::vector<float> bins_;
  std::vector<double> totals_;
};

}  // namespace meshwright::engine
