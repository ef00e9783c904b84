#include "sim/engine/tracing.h"

#include <tuple>

#include "sim/engine/large_vector.h"

namespace meshwright::engine {
namespace {

Nanoseconds to_nanoseconds(Ticks ticks) { return (ticks + 500) / 1000; }

/// Writes each task's ops at their places in the trace of one rank class.
class RankTracer {
 public:
  RankTracer(const System& system, const Tasks& tasks, const Record& record, const std::vector<Place>& places,
             const SteadyState& steady)
      : system_(system), tasks_(tasks), record_(record), places_(places), steady_(steady) {}

  RankTrace run(std::size_t rank_class) {
    std::int64_t ops = steady_.extra * steady_.size_of(rank_class).ops;
    for (const Task& task : tasks_.of_rank_class(rank_class))
      ops += task.kind == Task::Kind::kJoint ? 0 : task.step->span;
    const auto allocate = [ops](auto& column) {
      reserve_large(column, ops);
      column.resize(ops);
    };
    allocate(out_.start);
    allocate(out_.end);
    allocate(out_.cause_rank);
    allocate(out_.cause_op);
    std::vector<TaskId> repeated;
    for (TaskId id = tasks_.first_task[rank_class]; id < tasks_.first_task[rank_class + 1]; ++id) {
      if (places_[id].op == kNone) continue;
      add(id, steady_.first_copy(tasks_.tasks[id].end));
      if (steady_.copies(tasks_.tasks[id].end) > 1) repeated.push_back(id);
    }
    for (std::int32_t copy = 1; copy <= steady_.extra; ++copy) {
      for (const TaskId id : repeated) add(id, copy);
    }
    return std::exchange(out_, {});
  }

 private:
  OpIndex op_of(TaskId id, std::int32_t copy) const {
    return static_cast<OpIndex>(places_[id].op + copy * steady_.size_of(places_[id].rank_class).ops);
  }

  void add(TaskId id, std::int32_t copy) {
    const Task& task = tasks_.tasks[id];
    const Cause& cause = record_.causes[id];
    const RankClass& own = system_.rank_classes[places_[id].rank_class];
    const Ticks later = copy * steady_.period();
    OpIndex at = op_of(id, copy);
    const auto put = [&](Ticks start, Ticks end, Rank cause_rank, OpIndex cause_op) {
      out_.start[at] = to_nanoseconds(start + later);
      out_.end[at] = to_nanoseconds(end + later);
      out_.cause_rank[at] = cause_rank;
      out_.cause_op[at++] = cause_op;
    };
    TaskId source = cause.late_peer != kNone ? cause.late_peer : cause.after;
    while (source != kNone && places_[source].op == kNone) source = record_.causes[source].after;
    Rank rank = source == kNone ? kNone : system_.rank_classes[places_[source].rank_class].rank;
    OpIndex op = source == kNone ? kNone : op_of(source, copy) + tasks_.tasks[source].step->span - 1;
    if (task.step->span == 1) return put(cause.start, task.end, rank, op);
    Ticks free_at = task.begin;
    for_each_op(system_, own, task, [&](const Step& /*step*/, Ticks begin, Ticks end) {
      put(begin, end, begin > free_at ? kNone : rank, begin > free_at ? kNone : op);
      std::tie(free_at, rank, op) = std::tuple(end, own.rank, at - 1);
    });
  }

  const System& system_;
  const Tasks& tasks_;
  const Record& record_;
  const std::vector<Place>& places_;
  const SteadyState& steady_;
  RankTrace out_;
};

}  // namespace

std::vector<Place> places_of(const Tasks& tasks) {
  std::vector<Place> places;
  reserve_large(places, tasks.tasks.size());
  for (std::int32_t rank_class = 0; rank_class + 1 < std::ssize(tasks.first_task); ++rank_class) {
    OpIndex op = 0;
    for (const Task& task : tasks.of_rank_class(rank_class)) {
      places.push_back({rank_class, task.kind == Task::Kind::kJoint ? kNone : std::exchange(op, op + task.step->span)});
    }
  }
  return places;
}

Trace trace_of(const System& system, const Tasks& tasks, const Record& record, const std::vector<Place>& places,
               const SteadyState& steady) {
  RankTracer tracer(system, tasks, record, places, steady);
  Trace trace;
  for (std::size_t rank_class = 0; rank_class < system.rank_classes.size(); ++rank_class)
    trace.classes.push_back(tracer.run(rank_class));
  return trace;
}

}  // namespace meshwright::engine
