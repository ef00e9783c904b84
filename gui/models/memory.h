#pragma once

#include <string>
#include <vector>

#include "gui/models/analysis.h"
#include "model/plan/memory.h"

namespace meshwright::gui {

/// "parameters", "activations", ...
std::string band_name(BufferKind kind);

/// A device's memory at its peak.
struct MemoryBar {
  std::string name;
  Rank rank = 0;
  /// In the order that they stack.
  std::vector<std::pair<std::string, std::int64_t>> parts;
  std::int64_t total = 0;
  /// How far a real run's total may lie below and above; 0 if that is not known.
  std::int64_t below = 0, above = 0;
};
/// One for each pipeline rank of a training plan, else for each of the fullest programs.
std::vector<MemoryBar> memory_bars(const Analysis& analysis, CancelToken cancel);

struct LiveBuffers {
  std::string name;  // with `*` for the numbers that differ
  BufferKind kind = BufferKind::kScratch;
  std::int64_t count = 0;
  std::int64_t bytes = 0;
};

/// A rank's device memory over a step. Buffers live in host order, which the compute stream's times place.
class MemoryHistory {
 public:
  struct Sample {
    double time_s = 0;
    OpIndex op = 0;
    MemoryUse use;
    std::int64_t total = 0;
  };

  MemoryHistory(const TracedPlan& traced, Rank rank);

  /// Never empty. Each holds until the next.
  const std::vector<Sample>& samples() const { return samples_; }
  const Sample& peak() const { return samples_[peak_]; }
  /// The fullest moment of a stretch of time.
  const Sample& fullest(double from_s, double to_s) const;
  /// Largest first.
  std::vector<LiveBuffers> live_at(const Sample& sample) const;

 private:
  const Program* program_;
  std::vector<Allocation> allocations_;
  std::vector<Sample> samples_;
  std::size_t peak_ = 0;
};

}  // namespace meshwright::gui
