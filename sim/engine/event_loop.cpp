#include "sim/engine/event_loop.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "sim/engine/large_vector.h"
#include "sim/engine/sharing/traffic.h"

namespace meshwright::engine {
namespace {

constexpr TaskId kTasksAhead = 6;

/// Only flows affect each other through time. So a lane runs ahead as far as the ends of its tasks are known, and the
/// clock moves only from one start or end of a flow to the next.
class EventLoop {
 public:
  EventLoop(const System& system, Tasks& tasks, Record* record)
      : system_(system),
        graph_(tasks),
        tasks_(tasks.tasks),
        record_(record),
        traffic_(system, record != nullptr ? &record->history : nullptr),
        guests_(tasks.visits.size()),
        launches_(system.actors.size()) {
    reserve_large(meetings_, tasks.seats_at_meeting.size());
    for (const std::int32_t seats : tasks.seats_at_meeting) meetings_.push_back({.missing = seats});
    for (const Lane& lane : tasks.lanes) {
      runnable_.push_back(static_cast<std::int32_t>(lanes_.size()));
      lanes_.push_back({.actor = &system.actors[lane.actor], .launch = &launches_[lane.actor], .task = lane.first});
    }
  }

  Ticks run(CancelToken cancel) {
    while (true) {
      cancel.check();
      while (!runnable_.empty()) {
        const std::int32_t lane = runnable_.back();
        runnable_.pop_back();
        advance(lane);
      }
      if (traffic_.idle()) break;
      for (const Traffic::Finished& flow : traffic_.advance()) {
        adjourn(meetings_[flow.tag], traffic_.now(), flow.contended_link);
      }
    }
    Ticks end = 0;
    for (const Cursor& lane : lanes_) {
      if (lane.task != kNone) {
        throw InputError("the plan deadlocks: rank {} waits for ever at its {}", lane.actor->rank,
                         kind_of(*tasks_[lane.task].step->op));
      }
      end = std::max(end, lane.free_at);
    }
    return end;
  }

 private:
  /// The last of an actor's tasks to start, of those in its launch order.
  struct Launch {
    TaskId task = kNone;
    Ticks time = 0;
  };
  struct Cursor {
    const Actor* actor = nullptr;
    Launch* launch = nullptr;
    TaskId task = kNone;
    TaskId previous = kNone;
    Ticks free_at = 0;
    std::int32_t next_waiting = kNone;  // the next lane that waits for the same task
    std::int32_t pending = 0;           // meetings of its task that have not ended
  };
  struct Meeting {
    Ticks time = kUnknown;  // of the latest arrival
    std::int32_t missing = 0;
    PassageId passage = kNone;
    TaskId latest = kNone;
    std::int32_t first_guest = kNone;
  };
  /// A lane that waits for a meeting to end. Guests are numbered as visits are.
  struct Guest {
    std::int32_t lane = 0;
    std::int32_t next = kNone;
  };

  void advance(std::int32_t lane_id) {
    Cursor& lane = lanes_[lane_id];
    while (lane.task != kNone) {
      Task& task = tasks_[lane.task];
      // Too many lanes take turns for the processor to see that each goes through memory in order.
      __builtin_prefetch(&tasks_[std::min<std::size_t>(lane.task + kTasksAhead, tasks_.size() - 1)], 1);
      Ticks start = lane.free_at;
      TaskId after = lane.previous;
      for (const TaskId wait : graph_.waits_of(lane.task)) {
        Task& awaited = tasks_[wait];
        if (awaited.end == kUnknown) {
          lane.next_waiting = std::exchange(awaited.waiting_lane, lane_id);
          return;
        }
        if (awaited.end > start) std::tie(start, after) = std::pair(awaited.end, wait);
      }
      if (task.issued > start) std::tie(start, after) = std::pair(task.issued, kNone);
      if (task.follows != kNone) {
        if (lane.launch->task != task.follows) {
          lane.next_waiting = std::exchange(tasks_[task.follows].waiting_lane, lane_id);
          return;
        }
        if (task.kind == Task::Kind::kCommunication && lane.launch->time > start) {
          start = lane.launch->time;
          if (record_ != nullptr) after = record_->causes[task.follows].after;
        }
      }
      if (record_ != nullptr) record_->causes[lane.task] = {.start = start, .after = after, .met = start};
      task.begin = lane.free_at = start;
      if (task.kind == Task::Kind::kCommunication) return communicate(lane_id);
      if (task.kind == Task::Kind::kShortcut) lane.free_at = end_of_shortcut(lane, task);
      if (task.is_work()) {
        const Actor::Batch& batch = lane.actor->batches[task.detail];
        lane.free_at = std::max(later_by(start, batch.duration), later_by(task.issued, batch.paced));
      }
      complete(lane);
    }
  }

  Ticks end_of_shortcut(const Cursor& lane, const Task& task) {
    const Shortcut& shortcut = *graph_.shortened[task.detail].shortcut;
    if (!task.ordered) return later_by(task.begin, shortcut.duration);
    const Ticks origin = std::max(task.begin, lane.launch->time - shortcut.first_launch);
    *lane.launch = {lane.task, later_by(origin, shortcut.last_launch)};
    return later_by(origin, shortcut.duration);
  }

  void wake_waiters(Task& task) {
    for (std::int32_t other = std::exchange(task.waiting_lane, kNone); other != kNone;
         other = lanes_[other].next_waiting) {
      runnable_.push_back(other);
    }
  }

  void complete(Cursor& lane) {
    Task& task = tasks_[lane.task];
    task.end = lane.free_at;
    wake_waiters(task);
    lane.previous = std::exchange(lane.task, task.next);
  }

  void communicate(std::int32_t lane_id) {
    Cursor& lane = lanes_[lane_id];
    Task& task = tasks_[lane.task];
    const Ticks start = std::exchange(task.begin, kNever);
    graph_.starts[task.detail] = start;
    if (task.ordered) {
      *lane.launch = {lane.task, start};
      wake_waiters(task);
    }
    lane.pending = 1;
    std::int32_t visit = task.detail;
    for (const Actor::Use& use : lane.actor->uses_of(*task.step)) arrive(lane_id, visit++, use.passage, start);
    leave(lane_id);
  }

  void arrive(std::int32_t lane_id, std::int32_t visit, PassageId passage, Ticks time) {
    Cursor& lane = lanes_[lane_id];
    Meeting& meeting = meetings_[graph_.visits[visit]];
    if (passage != kNone) meeting.passage = passage;
    if (passage != kNone && system_.passages[passage].delayed) {
      meeting.time = time;
      meeting.latest = lane.task;
    } else {
      ++lane.pending;
      guests_[visit] = {lane_id, std::exchange(meeting.first_guest, visit)};
      const bool sent = meeting.passage != kNone && system_.passages[meeting.passage].delayed;
      if (!sent && time > meeting.time) std::tie(meeting.time, meeting.latest) = std::pair(time, lane.task);
    }
    if (--meeting.missing > 0 || meeting.passage == kNone) return;
    const Passage& chosen = system_.passages[meeting.passage];
    const Ticks flow_start = later_by(meeting.time, chosen.latency);
    if (chosen.shares.empty()) {
      adjourn(meeting, later_by(flow_start, chosen.alone), kNone);
    } else {
      traffic_.schedule(flow_start, chosen, graph_.visits[visit]);
    }
  }

  void adjourn(const Meeting& meeting, Ticks end, std::int32_t contended_link) {
    for (std::int32_t guest = meeting.first_guest; guest != kNone; guest = guests_[guest].next) {
      Cursor& lane = lanes_[guests_[guest].lane];
      Task& task = tasks_[lane.task];
      task.begin = std::min(task.begin, meeting.time);
      if (end >= lane.free_at) {
        lane.free_at = end;
        if (record_ != nullptr) explain(record_->causes[lane.task], meeting, contended_link);
      }
      leave(guests_[guest].lane);
    }
  }

  void explain(Cause& cause, const Meeting& meeting, std::int32_t contended_link) const {
    const bool late = meeting.time > cause.start || system_.passages[meeting.passage].delayed;
    cause.late_peer = late ? meeting.latest : kNone;
    cause.passage = meeting.passage;
    cause.contended_link = contended_link;
    cause.met = meeting.time;
  }

  void leave(std::int32_t lane_id) {
    Cursor& lane = lanes_[lane_id];
    if (--lane.pending > 0) return;
    tasks_[lane.task].begin = std::min(tasks_[lane.task].begin, lane.free_at);
    complete(lane);
    runnable_.push_back(lane_id);
  }

  const System& system_;
  Tasks& graph_;
  std::vector<Task>& tasks_;
  Record* record_;
  Traffic traffic_;
  std::vector<Cursor> lanes_;
  std::vector<std::int32_t> runnable_;
  std::vector<Meeting> meetings_;
  std::vector<Guest> guests_;
  std::vector<Launch> launches_;  // of each actor
};

}  // namespace

Ticks run_tasks(const System& system, Tasks& tasks, Record* record, CancelToken cancel) {
  if (record != nullptr) {
    *record = {.history = LinkHistory(system.capacities.size())};
    reserve_large(record->causes, tasks.tasks.size());
    record->causes.resize(tasks.tasks.size());
  }
  return EventLoop(system, tasks, record).run(cancel);
}

}  // namespace meshwright::engine
