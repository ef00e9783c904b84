#pragma once

#include <algorithm>
#include <optional>

#include "sim/engine/event_loop.h"

namespace meshwright::engine {

/// In the whole step, what a simulation did between `from` and `to` happens `extra` more times.
struct SteadyState {
  Ticks from = 0, to = 0;
  std::int32_t extra = 0;
  /// By rank class: the tasks that end between the two, and their ops. Empty if `extra` is 0.
  std::vector<Size> sizes;

  Ticks period() const { return to - from; }
  Size size_of(std::size_t rank_class) const { return extra > 0 ? sizes[rank_class] : Size{}; }
  /// A task that ends at this time stands for as many, the first of which comes so many periods later.
  std::int32_t copies(Ticks end) const { return end > from && end <= to ? extra + 1 : 1; }
  std::int32_t first_copy(Ticks end) const { return end > to ? extra : 0; }
  /// Under this map, every interval has the length that all its copies have together.
  Ticks stretched(Ticks time) const { return time + extra * (std::clamp(time, from, to) - from); }
};

struct Run {
  Tasks tasks;
  SteadyState steady;
  Ticks step = 0;  // the whole one
};

/// Simulates a step whose ranks repeat their ops many times with most of those periods left out. If two periods in a
/// row then take the same course on every rank, to the picosecond, so would each one that was left out. Otherwise it
/// tries with more, and in the end with all.
class StepRunner {
 public:
  explicit StepRunner(const System& system);

  /// The tasks of the first try.
  std::int64_t likely_tasks() const;
  /// `record` may be null.
  Run run(Record* record, CancelToken cancel) const;

 private:
  std::int64_t tasks_without(std::int32_t periods) const { return whole_.tasks - periods * period_tasks_; }
  std::optional<Run> run_short(Record* record, CancelToken cancel) const;

  const System& system_;
  Size whole_;
  std::vector<Repeats> repeats_;  // by rank class
  /// Of one period of every rank class.
  std::int64_t period_tasks_ = 0;
  /// Of the rank class that has fewest: its periods, and those that the first try keeps.
  std::int32_t periods_ = 0, kept_ = 0;
};

Run run_whole(const System& system, Record* record, CancelToken cancel);

}  // namespace meshwright::engine
