#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "sim/engine/repeats.h"
#include "sim/engine/system.h"

namespace meshwright::engine {

using TaskId = std::int32_t;
inline constexpr Ticks kUnknown = -1;

/// An executed op or batch of a rank class, or a joint: the start or end of a call, which only orders others.
struct Task {
  enum class Kind : std::uint8_t { kCompute, kOptimizer, kCommunication, kMark, kJoint, kShortcut };

  Ticks issued = 0;
  /// When it began to work, which for communication is once its peers had come.
  Ticks begin = 0;
  /// For communication: when the last of its peers came.
  Ticks joined = 0;
  Ticks end = kUnknown;
  const Step* step = nullptr;
  TaskId next = kNone;  // on its stream
  std::int32_t first_wait = 0;
  std::int32_t detail = 0;  // its batch, its first visit, or its place in Tasks::shortened
  std::int32_t waiting_stream = kNone;
  TaskId follows = kNone;  // the task before it in its rank class's launch order
  Kind kind = Kind::kJoint;
  bool ordered = false;  // it has a place in that order

  bool is_work() const { return kind == Kind::kCompute || kind == Kind::kOptimizer; }
};

/// Calls `visit(step, begin, end)` for each op of a batch that has run. One begins late only if the host was late.
template <typename Visit>
void for_each_op(const System& system, const RankClass& rank_class, const Task& batch, Visit visit) {
  Ticks time = batch.begin, issued = batch.issued;
  for (const Step& step : std::span(batch.step, batch.step->span)) {
    if (step.kind == Step::Kind::kWork) time = std::max(time, std::exchange(issued, issued + system.launch));
    const Ticks begin = time;
    time += to_ticks(step.seconds * rank_class.slowdown);
    visit(step, begin, time);
  }
}

/// A stream of a rank class.
struct Stream {
  std::int32_t rank_class = 0;
  TaskId first = kNone;
};

/// What a routine does when nothing disturbs it.
struct Shortcut {
  Ticks duration = 0;
  Ticks issuing = 0;  // the host's time for all its ops
  Ticks lead = 0;     // how far ahead the host must be at its start, to delay none of them
  std::vector<std::int32_t> streams, links, communicators;
  /// When its first and last ops in the launch order start, if it has any.
  Ticks first_launch = kUnknown, last_launch = kUnknown;
  /// If the first of those is held up, all that follows from it is late by just as much.
  bool rigid = false;
};
/// By rank class and op of the step, the shortcut that stands for a call. Null or absent where there is none.
using Choices = std::vector<std::vector<const Shortcut*>>;

/// Every rank class's step with its calls expanded, in host order.
struct Tasks {
  struct Shortened {
    const Shortcut* shortcut = nullptr;
    std::int32_t rank_class = 0;
    OpIndex op = 0;
    Ticks issued = 0;  // its first op
  };

  std::vector<Task> tasks;         // and one more, where the last one's waits end
  std::vector<TaskId> first_task;  // of each rank class, and one more
  std::vector<TaskId> waits;
  /// For each use of a communication, the rendezvous that it goes to.
  std::vector<std::int32_t> visits;
  std::vector<Ticks> starts;  // of each communication, at its first visit
  std::vector<std::int32_t> seats_at_rendezvous;
  std::vector<Stream> streams;
  std::vector<Shortened> shortened;

  std::span<const TaskId> waits_of(TaskId id) const {
    return {waits.data() + tasks[id].first_wait, waits.data() + tasks[id + 1].first_wait};
  }
  /// Before it waited for any peer.
  Ticks start_of(const Task& task) const {
    return task.kind == Task::Kind::kCommunication ? starts[task.detail] : task.begin;
  }
  std::span<const Task> of_rank_class(std::size_t rank_class) const {
    return {tasks.data() + first_task[rank_class], tasks.data() + first_task[rank_class + 1]};
  }
};

/// How many expand_tasks would make.
Size count_tasks(const System& system, const Choices& choices);
void require_within_limit(Size size);
Tasks expand_tasks(const System& system, const Choices& choices, CancelToken cancel);
/// Without the last so many periods of each rank class's repeats.
Tasks expand_short(const System& system, const std::vector<Repeats>& repeats, std::int32_t left_out,
                   CancelToken cancel);

struct Trial {
  std::int32_t rank_class = 0;
  const Step* call = nullptr;
};
/// The calls alone, one after another, with no waiting for the host. Each has the place of a rank class in the result.
Tasks expand_trials(const System& system, const std::vector<Trial>& trials);

}  // namespace meshwright::engine
