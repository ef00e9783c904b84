#pragma once

#include <cstdint>
#include <vector>

#include "sim/engine/sharing/bursts.h"
#include "sim/engine/sharing/link_history.h"
#include "sim/engine/sharing/min_tree.h"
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
  Traffic(const System& system, LinkHistory* history)
      : solver_(system.capacities),
        bursts_(system),
        history_(history),
        convoys_(system.capacities.size()),
        uses_(system.capacities.size()),
        convoy_events_(system.capacities.size()) {}

  /// `time` is no earlier than now().
  void schedule(Ticks time, const Route& route, std::int32_t tag);
  bool idle() const { return free_slots_.size() == flows_.size(); }
  Ticks now() const { return now_; }
  /// Moves to the next moment at which flows start or end, and returns those that end.
  const std::vector<Finished>& advance();

 private:
  struct Flow {
    const Route* route = nullptr;
    Finished result;
    bool started = false;
    MaxMin::FlowId id = kNone;  // until it is in the solver
    std::int32_t holder = MaxMin::kAtCap;
    std::int32_t place = 0;  // in its convoy
    /// While it runs at its cap.
    Ticks since = 0;
    double bytes_left = 0;
  };
  /// The flows that one link holds. They have one rate, so one counter keeps the progress of all.
  struct Convoy {
    struct Member {
      double goal = 0;  // the value of `moved` at which it ends
      std::int32_t slot = 0;
    };

    std::vector<Member> members;
    Ticks since = 0;
    double rate = 0;
    double moved = 0;
    double nearest_goal = std::numeric_limits<double>::infinity();
    bool regrouped = false;
    bool leaderless = false;  // the member with the nearest goal has left
  };

  /// Most flows have their links to themselves, and need the solver only once another comes.
  struct Use {
    std::int32_t flows = 0;
    std::int32_t alone = kNone;  // the slot of a flow that is not in the solver
  };

  void start(std::int32_t slot);
  void add_to_solver(std::int32_t slot);
  void finish(std::int32_t slot);
  void finish_leaders(Convoy& convoy);
  void catch_up(Convoy& convoy) const;
  void drop_member(Convoy& convoy, std::int32_t place);
  void change_holder(std::int32_t slot, std::int32_t holder);
  void change_rate(std::int32_t link);

  MaxMin solver_;
  Bursts bursts_;
  LinkHistory* history_;
  Ticks now_ = 0;
  std::vector<Flow> flows_;
  std::vector<Convoy> convoys_;  // these two of each link
  std::vector<Use> uses_;
  std::vector<std::int32_t> free_slots_, slot_of_id_, starting_;
  MinTree flow_events_;    // a flow's start, or its end at its cap
  MinTree convoy_events_;  // the first end in each
  std::vector<Finished> finished_;
};

}  // namespace meshwright::engine
