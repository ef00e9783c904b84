#include "model/plan/perfetto.h"

#include <fmt/core.h>

#include <set>

#include "model/base/document.h"
#include "model/base/error.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/plan/flatten.h"
#include "model/plan/text.h"

namespace meshwright {
namespace {

std::string json_string(std::string_view text) {
  std::string out;
  append_json_string(out, text);
  return out;
}

std::string microseconds(Nanoseconds time) { return fmt::format("{:.3f}", static_cast<double>(time) / 1000); }

// Perfetto takes process and thread 0 for the idle task, and thread ids as unique across processes.
std::string track(std::size_t rank_class, StreamId stream, StreamId streams) {
  return fmt::format(R"("pid":{},"tid":{})", rank_class + 1, (rank_class + 1) * streams + stream + 1);
}

void require_viewable(const Trace& trace) {
  constexpr std::int64_t kMostOps = 2'000'000;  // some 500 MB of JSON
  std::int64_t count = 0;
  for (const RankTrace& times : trace.classes) count += std::ssize(times.start);
  if (count <= kMostOps) return;
  throw InputError("the timeline is too long to write: it has {} ops, and the limit is {}", format_count(count),
                   format_count(kMostOps));
}

}  // namespace

std::string perfetto_json(const Plan& plan, const Trace& trace) {
  require_viewable(trace);
  std::vector<std::size_t> class_of(plan.ranks());
  std::vector<std::vector<ExecutedOp>> ops(plan.programs.size());
  StreamId streams = 1;
  for (std::size_t c = 0; c < trace.classes.size(); ++c) {
    for (const Rank rank : trace.classes[c].ranks) class_of[rank] = c;
    const auto program = plan.program_of_rank[trace.classes[c].ranks.front()];
    if (ops[program].empty()) ops[program] = executed_ops(plan.programs[program]);
    for (const ExecutedOp& op : ops[program]) streams = std::max(streams, op.op->stream + 1);
  }

  std::string out = R"({"displayTimeUnit":"ns","traceEvents":[)";
  const auto event = [&](const std::string& fields) {
    out.append(out.ends_with('[') ? "\n{" : ",\n{").append(fields).append("}");
  };
  std::int64_t arrows = 0;
  for (std::size_t c = 0; c < trace.classes.size(); ++c) {
    const RankTrace& times = trace.classes[c];
    const Rank rank = times.ranks.front();
    std::string title = times.ranks.size() == 1 ? fmt::format("rank {}", rank)
                                                : fmt::format("rank {} and {} like it", rank, times.ranks.size() - 1);
    if (!times.host.empty()) title += fmt::format(" ({} {})", times.host, times.device);
    event(fmt::format(R"("ph":"M","name":"process_name","pid":{},"args":{{"name":{}}})", c + 1, json_string(title)));
    std::set<StreamId> named;
    for (std::size_t index = 0; index < times.start.size(); ++index) {
      const auto& [op, label] = ops[plan.program_of_rank[rank]].at(index);
      if (std::holds_alternative<Mark>(op->action)) continue;
      const std::string own_track = track(c, op->stream, streams);
      if (named.insert(op->stream).second)
        event(fmt::format(R"("ph":"M","name":"thread_name",{},"args":{{"name":"stream {}"}})", own_track, op->stream));
      event(fmt::format(R"("ph":"X","name":{},{},"ts":{},"dur":{},"args":{{"op":{},"what":{},"label":{}}})",
                        json_string(kind_of(*op)), own_track, microseconds(times.start[index]),
                        microseconds(times.end[index] - times.start[index]), index,
                        json_string(op_text(plan, plan.program_of(rank), *op, rank)),
                        json_string(label_text(plan, label))));
      const Rank peer = index < times.cause_rank.size() ? times.cause_rank[index] : kNone;
      if (peer == kNone || class_of[peer] == c || times.cause_op[index] == kNone) continue;
      const OpIndex cause = times.cause_op[index];
      event(fmt::format(R"("ph":"s","cat":"wait","name":"waited for","id":{},{},"ts":{})", ++arrows,
                        track(class_of[peer], ops[plan.program_of_rank[peer]].at(cause).op->stream, streams),
                        microseconds(trace.classes[class_of[peer]].start.at(cause))));
      event(fmt::format(R"("ph":"f","bp":"e","cat":"wait","name":"waited for","id":{},{},"ts":{})", arrows, own_track,
                        microseconds(std::max(times.start[index], times.end[index] - 1))));
    }
  }
  return out + "\n]}\n";
}

}  // namespace meshwright
