#include "sim/engine/tracing.h"

#include <tuple>

#include "sim/engine/large_vector.h"

namespace meshwright::engine {
namespace {

Nanoseconds to_nanoseconds(Ticks ticks) { return (ticks + 500) / 1000; }

}  // namespace

std::vector<Place> places_of(const Tasks& tasks) {
  std::vector<Place> places;
  reserve_large(places, tasks.tasks.size());
  for (std::int32_t actor = 0; actor + 1 < std::ssize(tasks.first_task); ++actor) {
    OpIndex op = 0;
    for (const Task& task : tasks.of_actor(actor)) {
      places.push_back({actor, task.kind == Task::Kind::kJoint ? kNone : std::exchange(op, op + task.step->span)});
    }
  }
  return places;
}

Trace trace_of(const System& system, const Tasks& tasks, const Record& record, const std::vector<Place>& places) {
  Trace trace{.classes = std::vector<RankTrace>(system.actors.size())};
  for (std::size_t actor = 0; actor < trace.classes.size(); ++actor) {
    RankTrace& out = trace.classes[actor];
    const Actor& own = system.actors[actor];
    Size size;
    for (const Step& step : own.outline->lists.back()) size += own.outline->size_of(step);
    for (auto* column : {&out.start, &out.end}) reserve_large(*column, size.ops);
    for (auto* column : {&out.cause_rank, &out.cause_op}) column->reserve(size.ops);
    const auto add = [&](Ticks start, Ticks end, Rank cause_rank, OpIndex cause_op) {
      out.start.push_back(to_nanoseconds(start));
      out.end.push_back(to_nanoseconds(end));
      out.cause_rank.push_back(cause_rank);
      out.cause_op.push_back(cause_op);
    };
    for (TaskId id = tasks.first_task[actor]; id < tasks.first_task[actor + 1]; ++id) {
      if (places[id].op == kNone) continue;
      const Task& task = tasks.tasks[id];
      const Cause& cause = record.causes[id];
      TaskId source = cause.late_peer != kNone ? cause.late_peer : cause.after;
      while (source != kNone && places[source].op == kNone) source = record.causes[source].after;
      Rank rank = source == kNone ? kNone : system.actors[places[source].actor].rank;
      OpIndex op = source == kNone ? kNone : places[source].op + tasks.tasks[source].step->span - 1;
      if (task.step->span == 1) {
        add(cause.start, task.end, rank, op);
        continue;
      }
      Ticks free_at = task.begin;
      for_each_op(system, own, task, [&](const Step& /*step*/, Ticks begin, Ticks end) {
        add(begin, end, begin > free_at ? kNone : rank, begin > free_at ? kNone : op);
        std::tie(free_at, rank, op) = std::tuple(end, own.rank, static_cast<OpIndex>(out.start.size()) - 1);
      });
    }
  }
  return trace;
}

}  // namespace meshwright::engine
