#pragma once

#include <algorithm>
#include <vector>

#include "model/reshard/core/hops.h"

namespace meshwright::reshard {

/// How many rounds it takes for each rank's share of the staging to fit its scratch.
std::int64_t rounds_needed(const std::vector<Hop>& hops, const std::vector<Total>& totals, const Emitter& emitter);

/// Spreads a stream of slices evenly over the rounds, so that every round keeps every link as busy as the others do.
class Portions {
 public:
  /// Streams with fewer portions than rounds take their turns by `stagger`.
  Portions(std::int64_t bytes, std::int64_t rounds, std::int64_t stagger)
      : count_(std::clamp<std::int64_t>(bytes / kSmallestPortion, 1, rounds)),
        bytes_(aligned(divide_up(bytes, count_))),
        rounds_(rounds),
        stagger_(stagger % rounds) {}

  /// Calls visit(part, round) for each part of the stream's next slice.
  template <typename Visit>
  void take(const Slice& slice, std::int64_t size, const Visit& visit) {
    for (std::int64_t done = 0; done < slice.count;) {
      const std::int64_t index = passed_ / bytes_;
      const Slice part = slice.part(done, divide_up((index + 1) * bytes_ - passed_, size));
      visit(part, static_cast<std::int32_t>((index * rounds_ + stagger_) / count_));
      passed_ += part.count * size;
      done += part.count;
    }
  }

 private:
  static constexpr std::int64_t kSmallestPortion = std::int64_t{512} << 10;

  std::int64_t count_, bytes_, rounds_, stagger_;
  std::int64_t passed_ = 0;
};

}  // namespace meshwright::reshard
