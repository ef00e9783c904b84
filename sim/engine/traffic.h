#pragma once

#include <cstdint>
#include <vector>

#include "sim/engine/link_history.h"
#include "sim/engine/system.h"

namespace meshwright::engine {

/// Flows over time: they start when told, share the links fairly, and end when their bytes are through.
class Traffic {
 public:
  struct Finished {
    std::int32_t tag = 0;
    /// The shared link that last held it back, or kNone if it always ran as fast as it would alone.
    std::int32_t contended_link = kNone;
  };

  /// `history` may be null.
  Traffic(const System& system, LinkHistory* history) : solver_(system.capacities), history_(history) {}

  /// `time` is no earlier than now().
  void schedule(Ticks time, const Passage& passage, std::int32_t tag);
  bool idle() const { return events_.empty(); }
  Ticks now() const { return now_; }
  /// Moves to the next moment at which flows start or end, and returns those that end.
  const std::vector<Finished>& advance();

 private:
  struct Flow {
    const Passage* passage = nullptr;
    Finished result;
    MaxMin::FlowId id = kNone;  // until it starts
    Ticks since = 0;
    double rate = 0;
    double bytes_left = 0;
  };

  void start(std::int32_t slot);
  void finish(std::int32_t slot);
  void update_rates();

  MaxMin solver_;
  LinkHistory* history_;
  Ticks now_ = 0;
  std::vector<Flow> flows_;
  std::vector<std::int32_t> free_slots_, slot_of_id_, starting_;
  IndexedHeap<Ticks> events_;  // each flow's start, and then its end
  std::vector<Finished> finished_;
};

}  // namespace meshwright::engine
