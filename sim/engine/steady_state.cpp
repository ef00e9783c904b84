#include "sim/engine/steady_state.h"

#include <map>
#include <numeric>

namespace meshwright::engine {
namespace {

/// Two to compare, and one for the ranks to settle in.
constexpr std::int32_t kFewestPeriods = 3;
/// Short tries may be in vain, so together they get only this share of the whole step's tasks.
constexpr double kShareForTries = 0.6;

std::int64_t tasks_between(const Outline& outline, OpIndex first, OpIndex end) {
  Size size;
  for (OpIndex op = first; op < end; ++op) size += outline.size_of(outline.lists.back()[op]);
  return size.tasks;
}

/// Start times and the credit of shaped links are state that the tasks' times do not show.
bool depends_on_the_clock(const System& system) {
  return !system.bursts.empty() || std::ranges::any_of(system.rank_classes, [](const RankClass& rank_class) {
    return rank_class.outline->has_start_times;
  });
}

/// What follows the repeats may wait for their last periods, which the last that are kept then stand for.
bool can_leave_out(const Outline& outline, const Repeats& repeats, std::int32_t periods) {
  const std::vector<Step>& steps = outline.lists.back();
  return std::all_of(steps.begin() + repeats.end, steps.end(), [&](const Step& step) {
    return std::ranges::none_of(step.op->waits, [&](OpIndex wait) {
      return wait >= repeats.first && wait < repeats.first + periods * repeats.period;
    });
  });
}

bool fills_every_seat(const Tasks& tasks) {
  return std::reduce(tasks.seats_at_rendezvous.begin(), tasks.seats_at_rendezvous.end(), std::int64_t{0}) ==
         std::ssize(tasks.visits);
}

/// Looks for a steady state in a short simulation, as late as it can: just before any rank leaves its repeats.
class RecurrenceFinder {
 public:
  RecurrenceFinder(const System& system, const Tasks& tasks, const std::vector<Repeats>& repeats, std::int32_t left_out)
      : system_(system), tasks_(tasks) {
    Ticks leaves = kLongest;
    for (std::size_t i = 0; i < repeats.size(); ++i) {
      const Outline& outline = *system.rank_classes[i].outline;
      const auto [first, end, period] = repeats[i];
      const auto begins = static_cast<TaskId>(tasks.first_task[i] + tasks_between(outline, 0, first));
      const Region& region = regions_.emplace_back(
          Region{begins, static_cast<TaskId>(begins + tasks_between(outline, first, end - left_out * period)),
                 static_cast<TaskId>(tasks_between(outline, first, first + period))});
      leaves = std::min(leaves, tasks.tasks[region.end - 1].end);
      for (TaskId id = region.end; id < tasks.first_task[i + 1]; ++id)
        leaves = std::min(leaves, tasks.start_of(tasks.tasks[id]));
    }
    // What is still running then may end otherwise than in the periods before.
    to_ = leaves - 1;
    for (const Task& task : tasks.tasks) {
      if (task.end >= leaves) to_ = std::min(to_, tasks.start_of(task) - 1);
    }
  }

  /// With the number of periods after which the times recur.
  std::optional<std::pair<SteadyState, std::int32_t>> find() const {
    const Region& region = regions_.front();
    TaskId anchor = region.end - 1;
    while (anchor >= region.first && tasks_.tasks[anchor].end > to_) --anchor;
    for (std::int32_t periods = 1; anchor - 2 * periods * region.period >= region.first; ++periods) {
      const auto end_before = [&](int times) { return tasks_.tasks[anchor - times * periods * region.period].end; };
      const Ticks length = end_before(0) - end_before(1);
      if (length <= 0 || end_before(1) - end_before(2) != length) continue;
      SteadyState steady{.from = to_ - length, .to = to_};
      for (std::size_t i = 0; i < regions_.size() && steady.sizes.size() == i; ++i) {
        if (const std::optional<Size> size = recurring(i, periods * regions_[i].period, steady))
          steady.sizes.push_back(*size);
      }
      if (steady.sizes.size() == regions_.size()) return std::pair(std::move(steady), periods);
    }
    return std::nullopt;
  }

 private:
  struct Region {
    TaskId first = 0, end = 0, period = 0;
  };

  static bool is_issued(const Task& task) { return task.is_work() || task.kind == Task::Kind::kCommunication; }

  bool recurs(const Task& task, const Task& again, Ticks length) const {
    const bool joined = task.kind != Task::Kind::kCommunication || again.joined - task.joined == length;
    return joined && tasks_.start_of(again) - tasks_.start_of(task) == length && again.begin - task.begin == length &&
           again.end - task.end == length;
  }

  bool waited_for_host(const RankClass& rank_class, const Task& task) const {
    const RankClass::Batch batch = task.is_work() ? rank_class.batches[task.detail] : RankClass::Batch{};
    return task.issued + (batch.paced - batch.duration) >= tasks_.start_of(task);
  }

  /// The size of a period, if all that the rank class did in the one before `steady` it did again in `steady`.
  std::optional<Size> recurring(std::size_t index, TaskId distance, const SteadyState& steady) const {
    const Region& region = regions_[index];
    const Ticks length = steady.period(), since = steady.from - length;
    Size size;
    Ticks issuing = 0;
    bool waited = false;
    for (TaskId id = tasks_.first_task[index]; id < tasks_.first_task[index + 1]; ++id) {
      const Task& task = tasks_.tasks[id];
      if (task.end <= since) continue;
      if (id < region.first) return std::nullopt;
      waited |= is_issued(task) && waited_for_host(system_.rank_classes[index], task);
      if (task.end > steady.from && task.end <= steady.to)
        size += {task.kind == Task::Kind::kJoint ? 0 : task.step->span, 1};
      if (tasks_.start_of(task) > steady.from) continue;
      if (id + distance >= region.end || !recurs(task, tasks_.tasks[id + distance], length)) return std::nullopt;
      issuing = std::max(issuing, tasks_.tasks[id + distance].issued - task.issued);
    }
    // The host must keep its pace, or else gain on a device that never waits for it.
    if (size.tasks != distance || issuing > length || (issuing < length && waited)) return std::nullopt;
    return size;
  }

  const System& system_;
  const Tasks& tasks_;
  std::vector<Region> regions_;  // by rank class
  Ticks to_ = 0;
};

}  // namespace

StepRunner::StepRunner(const System& system) : system_(system), whole_(count_tasks(system, {})) {
  if (system.rank_classes.empty() || depends_on_the_clock(system)) return;
  std::map<const Outline*, Repeats> known;
  std::int32_t fewest = INT32_MAX, most = 0;
  for (const RankClass& rank_class : system.rank_classes) {
    const auto [entry, fresh] = known.try_emplace(rank_class.outline);
    if (fresh) entry->second = find_repeats(*rank_class.outline);
    const Repeats& repeats = repeats_.emplace_back(entry->second);
    if (repeats.periods() <= kFewestPeriods) return;
    period_tasks_ += tasks_between(*rank_class.outline, repeats.first, repeats.first + repeats.period);
    fewest = std::min(fewest, repeats.periods());
    most = std::max(most, repeats.periods());
  }
  periods_ = fewest;
  // Ranks that enter their repeats at different times take about as long again to fall into step.
  kept_ = std::min(fewest, most - fewest + kFewestPeriods);
}

std::int64_t StepRunner::likely_tasks() const { return tasks_without(periods_ - kept_); }

std::optional<Run> StepRunner::run_short(Record* record, CancelToken cancel) const {
  auto allowance = static_cast<std::int64_t>(kShareForTries * static_cast<double>(whole_.tasks));
  for (std::int32_t kept = kept_, multiple = 1; kept < periods_;) {
    const std::int32_t left_out = (periods_ - kept) / multiple * multiple;
    if ((allowance -= tasks_without(left_out)) < 0) break;
    for (std::size_t i = 0; i < repeats_.size(); ++i) {
      if (!can_leave_out(*system_.rank_classes[i].outline, repeats_[i], left_out)) return std::nullopt;
    }
    Run run{expand_short(system_, repeats_, left_out, cancel)};
    if (!fills_every_seat(run.tasks)) break;
    const Ticks step = run_tasks(system_, run.tasks, record, cancel);
    auto found = RecurrenceFinder(system_, run.tasks, repeats_, left_out).find();
    if (!found) {
      kept *= 2;
    } else if (left_out % found->second != 0) {
      multiple = std::lcm(multiple, found->second);
    } else {
      run.steady = std::move(found->first);
      run.steady.extra = left_out / found->second;
      if (run.steady.period() > (kLongest - step) / run.steady.extra) refuse_long_step();
      run.step = run.steady.stretched(step);
      return run;
    }
  }
  return std::nullopt;
}

Run StepRunner::run(Record* record, CancelToken cancel) const {
  if (record != nullptr) require_within_limit(whole_);  // its trace has every op
  try {
    if (std::optional<Run> run = run_short(record, cancel)) return std::move(*run);
  } catch (const InputError&) {
    // Ranks whose periods do not match can deadlock in a short step. Any other cause shows again in the whole one.
  }
  return run_whole(system_, record, cancel);
}

Run run_whole(const System& system, Record* record, CancelToken cancel) {
  Run run{expand_tasks(system, {}, cancel)};
  run.step = run_tasks(system, run.tasks, record, cancel);
  return run;
}

}  // namespace meshwright::engine
