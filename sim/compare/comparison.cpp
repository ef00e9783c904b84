#include "sim/compare/comparison.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <unordered_map>

#include "model/base/absent.h"
#include "model/base/statistics.h"
#include "model/base/text.h"
#include "model/plan/flatten.h"
#include "model/plan/kernels.h"
#include "model/plan/text.h"
#include "sim/compare/diagnosis.h"
#include "sim/compare/expert_load.h"
#include "sim/compare/imported.h"
#include "sim/compare/op_links.h"
#include "sim/compare/sizes.h"
#include "sim/store/run_summary.h"
#include "sim/store/store.h"

namespace meshwright {
namespace {

constexpr std::size_t kOpsKept = 50;

void add(TimeSpent& total, const TimeSpent& part, double weight = 1) {
  total.own_s += part.own_s * weight;
  total.waited_s += part.waited_s * weight;
  total.spread_s += part.spread_s * weight;
}

void put_largest_first(std::vector<Difference>& rows) {
  std::stable_sort(rows.begin(), rows.end(), [](const Difference& a, const Difference& b) {
    return std::abs(a.change_s()) > std::abs(b.change_s());
  });
}

using Totals = std::map<std::string, Difference, std::less<>>;

std::vector<Difference> listed(Totals totals) {
  std::vector<Difference> rows;
  for (auto& [name, row] : totals) {
    row.name = name;
    rows.push_back(std::move(row));
  }
  put_largest_first(rows);
  return rows;
}

/// What each op of a class took. The host issues a pass while the device runs it, and a receive is posted long before
/// its send, both on streams of their own. Such time counts only while the compute stream stands still, and a wait
/// once.
std::vector<TimeSpent> times_of(const std::vector<ExecutedOp>& ops, const TraceTimes& timing, const Trace& trace,
                                int class_index) {
  const RankTrace& rank = trace.classes[class_index];
  std::vector<TimeSpent> times;
  std::vector<std::size_t> computing, issuing, waiting;
  for (std::size_t op = 0; op < ops.size(); ++op) {
    times.push_back(timing.spent(class_index, op));
    const auto* kernel = std::get_if<Kernel>(&ops[op].op->action);
    if (ops[op].op->stream == 0) computing.push_back(op);
    if (ops[op].op->stream != 0 && kernel != nullptr && kernel->name == kernels::kHostTime) issuing.push_back(op);
    if (ops[op].op->stream != 0 && times[op].waited_s > 0) waiting.push_back(op);
  }
  const auto exposed_s = [&](Nanoseconds from, Nanoseconds to) {
    auto beside = std::ranges::partition_point(computing, [&](std::size_t at) { return rank.end[at] <= from; });
    Nanoseconds exposed = to - from;
    for (; beside != computing.end() && rank.start[*beside] < to; ++beside)
      exposed -= std::min(rank.end[*beside], to) - std::max(rank.start[*beside], from);
    return static_cast<double>(std::max<Nanoseconds>(exposed, 0)) * 1e-9;
  };
  for (const std::size_t op : issuing) times[op].own_s = exposed_s(rank.start[op], rank.end[op]);
  std::ranges::sort(waiting, {}, [&](std::size_t op) { return std::pair(rank.start[op], op); });
  Nanoseconds counted = 0;
  for (const std::size_t op : waiting) {
    const Nanoseconds from = std::max(counted, rank.start[op]);
    counted = std::max<Nanoseconds>(from, rank.start[op] + std::llround(times[op].waited_s * 1e9));
    times[op].waited_s = exposed_s(from, counted);
  }
  return times;
}

void add_totals(const LoadedRun& run, TimeSpent Difference::*side, Totals& kinds, Totals& busiest, Totals& labels) {
  const TraceTimes timing(*run.plan, run.trace);
  for (int index = 0; index < std::ssize(run.trace.classes); ++index) {
    const std::vector<Rank>& ranks = run.trace.classes[index].ranks;
    if (ranks.empty()) continue;
    const double weight = static_cast<double>(ranks.size()) / run.plan->ranks();
    const std::vector<ExecutedOp> ops = executed_ops(run.plan->program_of(ranks.front()));
    const std::vector<TimeSpent> times = times_of(ops, timing, run.trace, index);
    std::map<std::string, TimeSpent> by_kind;
    std::map<std::pair<int, Phase>, TimeSpent> by_label;
    for (std::size_t op = 0; op < ops.size(); ++op) {
      if (std::holds_alternative<Mark>(ops[op].op->action)) continue;
      const TimeSpent& spent = times[op];
      add(by_kind[std::string(kind_of(*ops[op].op))], spent);
      add(by_label[{ops[op].label.stage, ops[op].label.phase}], spent, weight);
    }
    for (const auto& [kind, spent] : by_kind) {
      add(kinds[kind].*side, spent, weight);
      if (TimeSpent& longest = busiest[kind].*side; spent.own_s > longest.own_s) longest = spent;
    }
    for (const auto& [key, spent] : by_label) {
      const std::string name = label_text(*run.plan, {.stage = key.first, .phase = key.second});
      if (!name.empty()) add(labels[name].*side, spent);
    }
  }
}

void keep_largest(std::vector<Difference>& ops) {
  put_largest_first(ops);
  ops.resize(std::min(ops.size(), kOpsKept));
}

double least_slowdown(const std::vector<std::pair<double, double>>& times) {
  constexpr double kLarge = 0.25;
  const double longest = std::max_element(times.begin(), times.end())->first;
  double least = std::numeric_limits<double>::max();
  for (const auto& [first, second] : times) {
    if (first >= kLarge * longest) least = std::min(least, first > 0 ? second / first : 0);
  }
  return least;
}

void join_ops(const LoadedRun& first, const LoadedRun& second, Comparison& result) {
  const Plan& plan = *second.plan;
  const TraceTimes before(*first.plan, first.trace);
  const TraceTimes after(plan, second.trace);
  std::map<std::pair<int, int>, std::vector<Rank>> alike;
  for (Rank rank = 0; rank < plan.ranks(); ++rank) {
    const std::pair classes(before.class_of(rank), after.class_of(rank));
    if (classes.first != kNone && classes.second != kNone) alike[classes].push_back(rank);
  }
  OpLinks links(plan, first.record.cluster);
  Totals by_link;
  std::map<std::string, std::vector<std::pair<double, double>>> link_times;
  for (const auto& [classes, ranks] : alike) {
    const Rank rank = ranks.front();
    Difference total{.name = (ranks.size() > 1 ? "ranks " : "rank ") + format_ranges(ranks), .rank = rank};
    const std::vector<ExecutedOp> ops = executed_ops(plan.program_of(rank));
    const std::vector<TimeSpent> earlier = times_of(ops, before, first.trace, classes.first);
    const std::vector<TimeSpent> later = times_of(ops, after, second.trace, classes.second);
    for (OpIndex index = 0; index < std::ssize(ops); ++index) {
      const Op& op = *ops[index].op;
      if (std::holds_alternative<Mark>(op.action)) continue;
      const Difference one{"", earlier[index], later[index], rank, index};
      const bool computes = std::holds_alternative<Kernel>(op.action) || std::holds_alternative<Copy>(op.action);
      add(total.first, computes ? one.first : TimeSpent{.waited_s = one.first.waited_s});
      add(total.second, computes ? one.second : TimeSpent{.waited_s = one.second.waited_s});
      for (const OpLinks::Link& link : links.most_loaded(op, rank)) {
        Difference& row = by_link[link.name];
        row.rank = link.rank;
        add(row.first, one.first);
        add(row.second, one.second);
        link_times[link.name].emplace_back(one.first.own_s, one.second.own_s);
      }
      result.ops.push_back(one);
      if (result.ops.size() > 8 * kOpsKept) keep_largest(result.ops);
    }
    if (total.first.own_s > 0) total.slowdown = total.second.own_s / total.first.own_s;
    result.ranks.push_back(std::move(total));
  }
  put_largest_first(result.ranks);
  for (const auto& [name, times] : link_times) by_link[name].slowdown = least_slowdown(times);
  result.links = listed(std::move(by_link));
  keep_largest(result.ops);
}

void name_ops(const Plan& plan, std::vector<Difference>& rows) {
  std::unordered_map<std::int32_t, std::vector<ExecutedOp>> ops_of_program;
  for (Difference& row : rows) {
    std::vector<ExecutedOp>& ops = ops_of_program[plan.program_of_rank[row.rank]];
    if (ops.empty()) ops = executed_ops(plan.program_of(row.rank));
    const std::string label = label_text(plan, ops[row.op].label);
    row.name = fmt::format("rank {} op {}: {}{}{}", row.rank, row.op, kind_of(*ops[row.op].op),
                           label.empty() ? "" : ", ", label);
  }
}

Value listed_rows(const std::vector<Difference>& rows) {
  const auto spent = [](const TimeSpent& time) {
    return Value::map({{"own_s", time.own_s}, {"waited_s", time.waited_s}, {"spread_s", time.spread_s}});
  };
  Value list = Value::list();
  for (const Difference& row : rows) {
    Value& item =
        list.push(Value::map({{"name", row.name}, {"first", spent(row.first)}, {"second", spent(row.second)}}));
    if (row.rank != kNone) item.set("rank", row.rank);
    if (row.op != kNone) item.set("op", row.op);
  }
  return list;
}

}  // namespace

LoadedRun load_run(const Store& store, RunId id) {
  return {store.get(id), store.plan(id), store.trace(id), store.timeline(id)};
}

double spread_of(const RunRecord& run) {
  const std::vector<double> steps = read_summary(run).step_times_s;
  return quantile(steps, 0.75) - quantile(steps, 0.25);
}

Comparison compare_runs(const LoadedRun& first, const LoadedRun& second) {
  for (const RunRecord* run : {&first.record, &second.record}) {
    if (!run->time_s) {
      throw InputError("run {} has no time to compare{}{}", run->id, run->failure.empty() ? "" : ": it failed with ",
                       run->failure);
    }
  }
  Comparison result{.first_s = first.record.time_s.value_or(0),
                    .second_s = second.record.time_s.value_or(0),
                    .spread_s = std::max(spread_of(first.record), spread_of(second.record))};
  if (is_imported_training(first.record) || is_imported_training(second.record)) {
    compare_imported(first, second, result);
    return result;
  }
  Totals busiest;
  if (first.plan && second.plan && !first.trace.classes.empty() && !second.trace.classes.empty()) {
    Totals kinds;
    Totals labels;
    add_totals(first, &Difference::first, kinds, busiest, labels);
    add_totals(second, &Difference::second, kinds, busiest, labels);
    result.kinds = listed(std::move(kinds));
    result.labels = listed(std::move(labels));
    result.op_by_op = first.record.plan_hash == second.record.plan_hash;
    if (result.op_by_op) join_ops(first, second, result);
    name_ops(*second.plan, result.ops);
  }
  diagnose(result, listed(std::move(busiest)), second.trace);
  note_expert_load(second.record, result);
  compare_sizes(first.record, second.record, result);
  return result;
}

Value to_value(const Comparison& comparison) {
  return Value::map({{"first_s", comparison.first_s},
                     {"second_s", comparison.second_s},
                     {"spread_s", comparison.spread_s},
                     {"op_by_op", comparison.op_by_op},
                     {"cause", comparison.cause},
                     {"slow_rank", or_null(comparison.slow_rank)},
                     {"slow_host", or_null(comparison.slow_host)},
                     {"slow_link", or_null(comparison.slow_link)},
                     {"fullest_rank", or_null(comparison.fullest_rank)},
                     {"imbalance", comparison.imbalance ? Value(*comparison.imbalance) : Value()},
                     {"sizes", listed_rows(comparison.sizes)},
                     {"kinds", listed_rows(comparison.kinds)},
                     {"labels", listed_rows(comparison.labels)},
                     {"ranks", listed_rows(comparison.ranks)},
                     {"links", listed_rows(comparison.links)},
                     {"ops", listed_rows(comparison.ops)},
                     {"walk", comparison.walk ? to_value(*comparison.walk) : Value()}});
}

}  // namespace meshwright
