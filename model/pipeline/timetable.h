#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "model/pipeline/schedule.h"

/// When a schedule's actions would run if transfers were pure delays. It orders transfers and guides the search for a
/// schedule; predictions come from the simulator.
namespace meshwright {

/// Whole numbers, so that ties are exact. The longest of the ActionTimes is a million, and every action takes some.
using Ticks = std::int64_t;

struct TickSpan {
  Ticks start = 0;
  Ticks end = 0;
};

/// The action whose result this one takes. The first stage's forward has none. kBackwardInput stands for kBackward too.
std::optional<Action> input_of(const Action& action, std::int32_t stages);

/// A value for every action. A full backward shares its input gradient's.
template <typename Entry>
class ActionTable {
 public:
  ActionTable(const Schedule& schedule, Entry initial)
      : microbatches_(schedule.microbatches), entries_(3 * microbatches_ * schedule.rank_of_stage.size(), initial) {}

  Entry& operator[](const Action& action) { return entries_[index(action)]; }
  const Entry& operator[](const Action& action) const { return entries_[index(action)]; }

 private:
  std::size_t index(const Action& action) const {
    const std::size_t part = action.phase == Phase::kForward ? 0 : action.phase == Phase::kBackwardWeight ? 2 : 1;
    return 3 * (action.stage * microbatches_ + action.microbatch) + part;
  }

  std::size_t microbatches_;
  std::vector<Entry> entries_;
};

/// The clocks of all ranks, as actions are run on them one by one.
class Clocks {
 public:
  /// Takes the schedule's placement and counts, not its rows. The schedule must outlive it.
  Clocks(const Schedule& schedule, const ActionTimes& times);

  Ticks now(std::int32_t rank) const { return now_[rank]; }
  Ticks duration(Phase phase, std::int32_t rank) const;
  /// When the action's input reaches its rank; nothing if the action that makes it has not run.
  std::optional<Ticks> arrival(const Action& action) const;
  TickSpan run(const Action& action, Ticks arrival);
  /// Gives the time at which both results are ready.
  Ticks run_together(const Action& first, const Action& second, Ticks arrival);

  /// Calls `advance(rank)`, which runs all that the rank can, until no rank can go on.
  template <typename Advance>
  void run_all(Advance&& advance) {
    while (!awake_.empty()) {
      const std::int32_t rank = awake_.back();
      awake_.pop_back();
      advance(rank);
      is_awake_[rank] = 0;
    }
  }

 private:
  struct Durations {
    Ticks forward, input, weight;
  };

  const Schedule* schedule_;
  std::vector<Durations> durations_;
  Ticks transfer_ = 0;
  std::vector<Ticks> now_;
  ActionTable<Ticks> ends_;
  std::vector<std::int32_t> awake_;
  std::vector<std::uint8_t> is_awake_;
};

/// Shaped as the schedule's rows.
using Timetable = std::vector<std::vector<TickSpan>>;

/// The schedule must hold every action once. Throws InputError with the cycle if it deadlocks.
Timetable time_schedule(const Schedule& schedule, const ActionTimes& times = {});

}  // namespace meshwright
