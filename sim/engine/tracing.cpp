#include "sim/engine/tracing.h"

namespace meshwright::engine {
namespace {

Nanoseconds to_nanoseconds(Ticks ticks) { return (ticks + 500) / 1000; }

}  // namespace

std::vector<Place> places_of(const Tasks& tasks) {
  std::vector<Place> places;
  places.reserve(tasks.tasks.size());
  for (std::int32_t actor = 0; actor + 1 < std::ssize(tasks.first_task); ++actor) {
    OpIndex op = 0;
    for (const Task& task : tasks.of_actor(actor)) {
      places.push_back({actor, task.kind == Task::Kind::kJoint ? kNone : op++});
    }
  }
  return places;
}

Trace trace_of(const System& system, const Tasks& tasks, const Record& record, const std::vector<Place>& places) {
  Trace trace{.classes = std::vector<RankTrace>(system.actors.size())};
  for (std::size_t actor = 0; actor < trace.classes.size(); ++actor) {
    RankTrace& out = trace.classes[actor];
    const std::size_t most = tasks.of_actor(actor).size();
    for (auto* column : {&out.start, &out.end}) column->reserve(most);
    for (auto* column : {&out.cause_rank, &out.cause_op}) column->reserve(most);
    for (TaskId id = tasks.first_task[actor]; id < tasks.first_task[actor + 1]; ++id) {
      if (places[id].op == kNone) continue;
      const Cause& cause = record.causes[id];
      TaskId source = cause.late_peer != kNone ? cause.late_peer : cause.after;
      while (source != kNone && places[source].op == kNone) source = record.causes[source].after;
      out.start.push_back(to_nanoseconds(cause.start));
      out.end.push_back(to_nanoseconds(tasks.tasks[id].end));
      out.cause_rank.push_back(source == kNone ? kNone : system.actors[places[source].actor].rank);
      out.cause_op.push_back(source == kNone ? kNone : places[source].op);
    }
  }
  return trace;
}

}  // namespace meshwright::engine
