#include "sim/engine/event_loop.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "sim/engine/large_vector.h"
#include "sim/engine/sharing/traffic.h"

namespace meshwright::engine {
namespace {

constexpr TaskId kTasksAhead = 6;

/// Only flows affect each other through time. So a stream runs ahead as far as the ends of its tasks are known, and the
/// clock moves only from one start or end of a flow to the next.
class EventLoop {
 public:
  EventLoop(const System& system, Tasks& tasks, Record* record)
      : system_(system),
        graph_(tasks),
        tasks_(tasks.tasks),
        record_(record),
        traffic_(system, record != nullptr ? &record->history : nullptr),
        waiters_(tasks.visits.size()),
        launches_(system.rank_classes.size()) {
    reserve_large(rendezvous_, tasks.seats_at_rendezvous.size());
    for (const std::int32_t seats : tasks.seats_at_rendezvous) rendezvous_.push_back({.missing = seats});
    for (const Stream& stream : tasks.streams) {
      runnable_.push_back(static_cast<std::int32_t>(streams_.size()));
      streams_.push_back({.rank_class = &system.rank_classes[stream.rank_class],
                          .launch = &launches_[stream.rank_class],
                          .task = stream.first});
    }
  }

  Ticks run(CancelToken cancel) {
    while (true) {
      cancel.check();
      while (!runnable_.empty()) {
        const std::int32_t stream = runnable_.back();
        runnable_.pop_back();
        advance(stream);
      }
      if (traffic_.idle()) break;
      for (const Traffic::Finished& flow : traffic_.advance()) {
        adjourn(rendezvous_[flow.tag], traffic_.now(), flow.contended_link);
      }
    }
    Ticks end = 0;
    for (const Cursor& stream : streams_) {
      if (stream.task != kNone) {
        throw InputError("the plan deadlocks: rank {} waits for ever at its {}", stream.rank_class->rank,
                         kind_of(*tasks_[stream.task].step->op));
      }
      end = std::max(end, stream.free_at);
    }
    return end;
  }

 private:
  /// The last of a rank class's tasks to start, of those in its launch order.
  struct Launch {
    TaskId task = kNone;
    Ticks time = 0;
  };
  struct Cursor {
    const RankClass* rank_class = nullptr;
    Launch* launch = nullptr;
    TaskId task = kNone;
    TaskId previous = kNone;
    Ticks free_at = 0;
    std::int32_t next_waiting = kNone;  // the next stream that waits for the same task
    std::int32_t pending = 0;           // rendezvous of its task that have not ended
  };
  struct Rendezvous {
    Ticks time = kUnknown;  // of the latest arrival
    std::int32_t missing = 0;
    RouteId route = kNone;
    TaskId latest = kNone;
    std::int32_t first_waiter = kNone;
  };
  /// A stream that waits for a rendezvous to end. Waiters are numbered as visits are.
  struct Waiter {
    std::int32_t stream = 0;
    std::int32_t next = kNone;
  };

  void advance(std::int32_t stream_id) {
    Cursor& stream = streams_[stream_id];
    while (stream.task != kNone) {
      Task& task = tasks_[stream.task];
      // Too many streams take turns for the processor to see that each goes through memory in order.
      __builtin_prefetch(&tasks_[std::min<std::size_t>(stream.task + kTasksAhead, tasks_.size() - 1)], 1);
      Ticks start = stream.free_at;
      TaskId after = stream.previous;
      for (const TaskId wait : graph_.waits_of(stream.task)) {
        Task& awaited = tasks_[wait];
        if (awaited.end == kUnknown) {
          stream.next_waiting = std::exchange(awaited.waiting_stream, stream_id);
          return;
        }
        if (awaited.end > start) std::tie(start, after) = std::pair(awaited.end, wait);
      }
      if (task.issued > start) std::tie(start, after) = std::pair(task.issued, kNone);
      if (task.follows != kNone) {
        if (stream.launch->task != task.follows) {
          stream.next_waiting = std::exchange(tasks_[task.follows].waiting_stream, stream_id);
          return;
        }
        if (task.kind == Task::Kind::kCommunication && stream.launch->time > start) {
          start = stream.launch->time;
          if (record_ != nullptr) after = record_->causes[task.follows].after;
        }
      }
      if (record_ != nullptr) record_->causes[stream.task] = {.start = start, .after = after, .met = start};
      task.begin = stream.free_at = start;
      if (task.kind == Task::Kind::kCommunication) return communicate(stream_id);
      if (task.kind == Task::Kind::kShortcut) stream.free_at = end_of_shortcut(stream, task);
      if (task.is_work()) {
        const RankClass::Batch& batch = stream.rank_class->batches[task.detail];
        stream.free_at = std::max(later_by(start, batch.duration), later_by(task.issued, batch.paced));
      }
      complete(stream);
    }
  }

  Ticks end_of_shortcut(const Cursor& stream, const Task& task) {
    const Shortcut& shortcut = *graph_.shortened[task.detail].shortcut;
    if (!task.ordered) return later_by(task.begin, shortcut.duration);
    const Ticks origin = std::max(task.begin, stream.launch->time - shortcut.first_launch);
    *stream.launch = {stream.task, later_by(origin, shortcut.last_launch)};
    return later_by(origin, shortcut.duration);
  }

  void wake_waiters(Task& task) {
    for (std::int32_t other = std::exchange(task.waiting_stream, kNone); other != kNone;
         other = streams_[other].next_waiting) {
      runnable_.push_back(other);
    }
  }

  void complete(Cursor& stream) {
    Task& task = tasks_[stream.task];
    task.end = stream.free_at;
    wake_waiters(task);
    stream.previous = std::exchange(stream.task, task.next);
  }

  void communicate(std::int32_t stream_id) {
    Cursor& stream = streams_[stream_id];
    Task& task = tasks_[stream.task];
    const Ticks start = std::exchange(task.begin, kNever);
    graph_.starts[task.detail] = start;
    if (task.ordered) {
      *stream.launch = {stream.task, start};
      wake_waiters(task);
    }
    stream.pending = 1;
    std::int32_t visit = task.detail;
    for (const RankClass::Use& use : stream.rank_class->uses_of(*task.step))
      arrive(stream_id, visit++, use.route, start);
    leave(stream_id);
  }

  void arrive(std::int32_t stream_id, std::int32_t visit, RouteId route, Ticks time) {
    Cursor& stream = streams_[stream_id];
    Rendezvous& rendezvous = rendezvous_[graph_.visits[visit]];
    if (route != kNone) rendezvous.route = route;
    if (route != kNone && system_.routes[route].delayed) {
      rendezvous.time = time;
      rendezvous.latest = stream.task;
    } else {
      ++stream.pending;
      waiters_[visit] = {stream_id, std::exchange(rendezvous.first_waiter, visit)};
      const bool sent = rendezvous.route != kNone && system_.routes[rendezvous.route].delayed;
      if (!sent && time > rendezvous.time) std::tie(rendezvous.time, rendezvous.latest) = std::pair(time, stream.task);
    }
    if (--rendezvous.missing > 0 || rendezvous.route == kNone) return;
    const Route& chosen = system_.routes[rendezvous.route];
    const Ticks flow_start = later_by(rendezvous.time, chosen.latency);
    if (chosen.shares.empty()) {
      adjourn(rendezvous, later_by(flow_start, chosen.alone), kNone);
    } else {
      traffic_.schedule(flow_start, chosen, graph_.visits[visit]);
    }
  }

  void adjourn(const Rendezvous& rendezvous, Ticks end, std::int32_t contended_link) {
    for (std::int32_t waiter = rendezvous.first_waiter; waiter != kNone; waiter = waiters_[waiter].next) {
      Cursor& stream = streams_[waiters_[waiter].stream];
      Task& task = tasks_[stream.task];
      task.begin = std::min(task.begin, rendezvous.time);
      task.joined = std::max(task.joined, rendezvous.time);
      if (end >= stream.free_at) {
        stream.free_at = end;
        if (record_ != nullptr) explain(record_->causes[stream.task], rendezvous, contended_link);
      }
      leave(waiters_[waiter].stream);
    }
  }

  void explain(Cause& cause, const Rendezvous& rendezvous, std::int32_t contended_link) const {
    const bool late = rendezvous.time > cause.start || system_.routes[rendezvous.route].delayed;
    cause.late_peer = late ? rendezvous.latest : kNone;
    cause.route = rendezvous.route;
    cause.contended_link = contended_link;
    cause.met = rendezvous.time;
  }

  void leave(std::int32_t stream_id) {
    Cursor& stream = streams_[stream_id];
    if (--stream.pending > 0) return;
    tasks_[stream.task].begin = std::min(tasks_[stream.task].begin, stream.free_at);
    complete(stream);
    runnable_.push_back(stream_id);
  }

  const System& system_;
  Tasks& graph_;
  std::vector<Task>& tasks_;
  Record* record_;
  Traffic traffic_;
  std::vector<Cursor> streams_;
  std::vector<std::int32_t> runnable_;
  std::vector<Rendezvous> rendezvous_;
  std::vector<Waiter> waiters_;
  std::vector<Launch> launches_;  // of each rank class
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
