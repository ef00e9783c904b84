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
  for (std::int32_t rank_class = 0; rank_class + 1 < std::ssize(tasks.first_task); ++rank_class) {
    OpIndex op = 0;
    for (const Task& task : tasks.of_rank_class(rank_class)) {
      places.push_back({rank_class, task.kind == Task::Kind::kJoint ? kNone : std::exchange(op, op + task.step->span)});
    }
  }
  return places;
}

Trace trace_of(const System& system, const Tasks& tasks, const Record& record, const std::vector<Place>& places) {
  Trace trace{.classes = std::vector<RankTrace>(system.rank_classes.size())};
  for (std::size_t rank_class = 0; rank_class < trace.classes.size(); ++rank_class) {
    RankTrace& out = trace.classes[rank_class];
    const RankClass& own = system.rank_classes[rank_class];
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
    for (TaskId id = tasks.first_task[rank_class]; id < tasks.first_task[rank_class + 1]; ++id) {
      if (places[id].op == kNone) continue;
      const Task& task = tasks.tasks[id];
      const Cause& cause = record.causes[id];
      TaskId source = cause.late_peer != kNone ? cause.late_peer : cause.after;
      while (source != kNone && places[source].op == kNone) source = record.causes[source].after;
      Rank rank = source == kNone ? kNone : system.rank_classes[places[source].rank_class].rank;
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
