#include "gui/models/analysis.h"

#include <algorithm>

#include "model/base/text.h"
#include "model/base/units.h"

namespace meshwright::gui {

TracedPlan::TracedPlan(const Plan& traced_plan, const Trace& its_trace)
    : plan(traced_plan),
      trace(its_trace),
      membership(plan),
      class_of_(plan.ranks(), kNone),
      ops_(plan.programs.size()) {
  std::vector<std::int64_t> lengths;
  lengths.reserve(plan.programs.size());
  for (const Program& program : plan.programs) lengths.push_back(executed_length(program));
  for (int index = 0; index < classes(); ++index) {
    for (const Rank rank : trace.classes[index].ranks) class_of_.at(rank) = index;
    if (std::ssize(trace.classes[index].end) > lengths[plan.program_of_rank[rank_of(index)]])
      throw InputError("the trace is of another plan");
  }
}

const std::vector<ExecutedOp>& TracedPlan::ops(Rank rank) const {
  const std::int32_t program = plan.program_of_rank[rank];
  ProgramOps& listed = ops_[program];
  std::call_once(listed.once, [&] { listed.ops = executed_ops(plan.programs[program]); });
  return listed.ops;
}

std::optional<OpRef> TracedPlan::cause(OpRef ref) const {
  const RankTrace& own = times(ref.rank);
  if (ref.index >= std::ssize(own.cause_op)) return std::nullopt;
  const OpRef found{own.cause_rank[ref.index], own.cause_op[ref.index]};
  if (!has(found)) return std::nullopt;
  return class_of(found.rank) == class_of(ref.rank) ? OpRef{ref.rank, found.index} : found;
}

Nanoseconds TracedPlan::busy_from(OpRef ref) const {
  const Nanoseconds start = times(ref.rank).start[ref.index], end = times(ref.rank).end[ref.index];
  const std::optional<OpRef> late = cause(ref);
  if (!late) return start;
  return std::max(start, std::min(end, times(late->rank).start[late->index]));
}

const std::string* TracedPlan::group_name(const Op& op) const {
  if (const auto* collective = std::get_if<Collective>(&op.action)) return &plan.groups[collective->group].name;
  if (const auto* exchange = std::get_if<Exchange>(&op.action)) return &plan.groups[exchange->group].name;
  return nullptr;
}

std::string TracedPlan::class_name(int rank_class) const {
  const std::vector<Rank>& ranks = trace.classes[rank_class].ranks;
  return (ranks.size() == 1 ? "rank " : "ranks ") + short_ranks(ranks);
}

Analysis::Analysis(const Value& given_job, CancelToken cancel)
    : job(given_job),
      simulated(
          api::simulate({.job = source_of(job), .storage = {.no_store = true}, .defers_remedy = true},
                        {.cancel = cancel, .warn = [this](const std::string& line) { warnings.push_back(line); }})),
      traced(plan(), simulated.prediction.simulation.trace) {}

api::JobSource source_of(const Value& job) { return {.document = job.is_null() ? Value::map() : job}; }

std::string short_ranks(const std::vector<Rank>& ranks) {
  constexpr std::size_t kLongest = 24;
  std::string runs = format_ranges(ranks);
  if (ranks.size() <= 4) return runs;
  const Rank stride = ranks[1] - ranks[0];
  const auto uneven = [&](Rank a, Rank b) { return b - a != stride; };
  if (stride != 1 && std::adjacent_find(ranks.begin(), ranks.end(), uneven) == ranks.end())
    return fmt::format("{}, {}, …, {}", ranks[0], ranks[1], ranks.back());
  if (runs.size() <= kLongest) return runs;
  return fmt::format("{}, … ({})", runs.substr(0, runs.rfind(',', kLongest / 2 + 2)), format_count(std::ssize(ranks)));
}

}  // namespace meshwright::gui
