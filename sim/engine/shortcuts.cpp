#include "sim/engine/shortcuts.h"

#include <algorithm>
#include <utility>

#include "model/base/limits.h"
#include "sim/engine/steady_state.h"

namespace meshwright::engine {
namespace {

constexpr int kFewestCalls = 3;  // for a trial to pay
constexpr int kMostRounds = 6;
constexpr std::int64_t kFreeTasks = 4096;

template <typename Visit>
void for_each_link(const System& system, const RankClass& rank_class, const Step& step, Visit visit) {
  for (const RankClass::Use& use : rank_class.uses_of(step)) {
    if (use.route == kNone) continue;
    for (const Share& share : system.routes[use.route].shares) visit(share.link);
  }
}

void keep_distinct(std::vector<std::int32_t>& numbers) {
  std::sort(numbers.begin(), numbers.end());
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
}

// On the other channels, an op takes every seat of each rendezvous that it goes to.
std::vector<bool> channels_between_ops(const System& system) {
  std::vector<bool> between(system.seats_at_channel.size());
  std::vector<std::int32_t> at_seat(system.channel_of_seat.size()), at_channel(between.size());
  const auto check = [&](std::span<const RankClass::Use> uses) {
    for (const RankClass::Use& use : uses) {
      ++at_seat[use.seat];
      ++at_channel[system.channel_of_seat[use.seat]];
    }
    for (const RankClass::Use& use : uses) {
      const ChannelId channel = system.channel_of_seat[use.seat];
      if (at_seat[use.seat] * system.seats_at_channel[channel] != at_channel[channel]) between[channel] = true;
      if (use.route != kNone && system.routes[use.route].delayed) between[channel] = true;
    }
    for (const RankClass::Use& use : uses) at_seat[use.seat] = at_channel[system.channel_of_seat[use.seat]] = 0;
  };
  for (const RankClass& rank_class : system.rank_classes) {
    for (const std::vector<Step>& steps : rank_class.outline->lists) {
      for (const Step& step : steps) check(rank_class.uses_of(step));
    }
  }
  return between;
}

/// For each routine that is self-contained and often called by the step, one of those calls.
std::vector<Trial> choose_trials(const System& system) {
  const std::vector<bool> between = channels_between_ops(system);
  std::vector<Trial> trials;
  for (std::int32_t id = 0; id < std::ssize(system.rank_classes); ++id) {
    const RankClass& rank_class = system.rank_classes[id];
    std::vector<bool> contained;
    const auto stays_within = [&](const Step& step) {
      const std::span<const RankClass::Use> uses = rank_class.uses_of(step);
      return step.earliest == 0 && (step.kind != Step::Kind::kCall || contained[step.routine]) &&
             std::none_of(uses.begin(), uses.end(),
                          [&](const RankClass::Use& use) { return between[system.channel_of_seat[use.seat]]; });
    };
    for (const std::vector<Step>& steps : rank_class.outline->lists) {
      contained.push_back(std::all_of(steps.begin(), steps.end(), stays_within));
    }
    std::vector<int> calls(contained.size());
    for (const Step& step : rank_class.outline->lists.back()) {
      if (step.kind != Step::Kind::kCall || !contained[step.routine]) continue;
      if (++calls[step.routine] == kFewestCalls) trials.push_back({id, &step});
    }
  }
  return trials;
}

/// Each task that depends on the first launch must start as soon as another such task lets it, and no flow may run
/// independently, since it would then meet the others at a different time.
bool is_rigid(const Tasks& all, std::size_t trial, std::int32_t streams) {
  const TaskId first = all.first_task[trial];
  std::vector<bool> depends(all.of_rank_class(trial).size());
  std::vector<TaskId> tails(streams, kNone);
  for (TaskId id = first; id < all.first_task[trial + 1]; ++id) {
    const Task& task = all.tasks[id];
    Ticks ready = task.follows != kNone ? all.start_of(all.tasks[task.follows]) : kUnknown;
    const auto after = [&](TaskId other) {
      if (other >= first && depends[other - first]) ready = std::max(ready, all.tasks[other].end);
    };
    after(std::exchange(tails[task.step->stream], id));
    for (const TaskId wait : all.waits_of(id)) after(wait);
    depends[id - first] = task.ordered || ready != kUnknown;
    if (ready != kUnknown ? ready != all.start_of(task) : task.kind == Task::Kind::kCommunication && !task.ordered) {
      return false;
    }
  }
  return true;
}

Shortcut measure(const System& system, const Trial& trial, const Tasks& all, std::size_t index) {
  const RankClass& rank_class = system.rank_classes[trial.rank_class];
  const std::span<const Task> tasks = all.of_rank_class(index);
  Shortcut shortcut{.duration = tasks.back().end - tasks.front().end,
                    .rigid = is_rigid(all, index, rank_class.outline->streams)};
  for (const Task& task : tasks) {
    if (shortcut.streams.empty() || shortcut.streams.back() != task.step->stream) {
      shortcut.streams.push_back(task.step->stream);
    }
    if (task.kind == Task::Kind::kJoint || task.kind == Task::Kind::kMark) continue;
    const Ticks start = all.start_of(task) - tasks.front().end;
    const RankClass::Batch batch =
        task.is_work() ? rank_class.batches[task.detail] : RankClass::Batch{.issuing = system.launch};
    shortcut.lead = std::max(shortcut.lead, shortcut.issuing + (batch.paced - batch.duration) - start);
    shortcut.issuing = later_by(shortcut.issuing, batch.issuing);
    for_each_link(system, rank_class, *task.step, [&](auto link) { shortcut.links.push_back(link); });
    if (task.step->through_nccl) shortcut.communicators.push_back(rank_class.communicator_of(*task.step));
    if (task.ordered) shortcut.last_launch = start;
    if (task.ordered && task.follows == kNone) shortcut.first_launch = start;
  }
  keep_distinct(shortcut.communicators);
  keep_distinct(shortcut.streams);
  keep_distinct(shortcut.links);
  return shortcut;
}

/// Finds the calls that were cut short but did not run undisturbed.
class Inspector {
 public:
  Inspector(const System& system, const Tasks& tasks) : system_(system), tasks_(tasks) {}

  std::vector<TaskId> run() {
    used_by_calls_.resize(system_.capacities.size());
    last_on_communicator_.resize(system_.communicators, kNone);
    for (const Task& task : tasks_.tasks) {
      if (task.kind != Task::Kind::kShortcut) continue;
      for (const std::int32_t link : shortcut_of(task).links) used_by_calls_[link] = true;
    }
    for (std::size_t rank_class = 0; rank_class < system_.rank_classes.size(); ++rank_class)
      inspect_rank_class(rank_class);
    inspect_links();
    keep_distinct(disturbed_);
    return std::move(disturbed_);
  }

 private:
  struct Booking {
    Ticks from = 0;
    std::int32_t link = 0;
    TaskId task = 0;
  };

  const Shortcut& shortcut_of(const Task& task) const { return *tasks_.shortened[task.detail].shortcut; }
  bool is_cut(TaskId id) const { return tasks_.tasks[id].kind == Task::Kind::kShortcut; }

  void keep_apart(TaskId earlier, TaskId later, Ticks from) {
    if (earlier == kNone || tasks_.tasks[earlier].end <= from) return;
    for (const TaskId id : {earlier, later}) {
      if (is_cut(id)) disturbed_.push_back(id);
    }
  }

  void inspect_rank_class(std::size_t rank_class) {
    std::vector<TaskId> tails(system_.rank_classes[rank_class].outline->streams, kNone);
    for (TaskId id = tasks_.first_task[rank_class]; id < tasks_.first_task[rank_class + 1]; ++id) {
      const Task& task = tasks_.tasks[id];
      const Ticks start = tasks_.start_of(task);
      const auto follow = [&](std::int32_t stream) { keep_apart(std::exchange(tails[stream], id), id, start); };
      const auto take_turn = [&](std::int32_t communicator) {
        const TaskId before = std::exchange(last_on_communicator_[communicator], id);
        if (before >= tasks_.first_task[rank_class]) keep_apart(before, id, start);
      };
      const auto book = [&](std::int32_t link) {
        if (used_by_calls_[link]) bookings_.push_back({task.begin, link, id});
      };
      if (!is_cut(id)) {
        follow(task.step->stream);
        if (task.step->through_nccl) take_turn(system_.rank_classes[rank_class].communicator_of(*task.step));
        for_each_link(system_, system_.rank_classes[rank_class], *task.step, book);
        continue;
      }
      const Shortcut& shortcut = shortcut_of(task);
      if (task.begin < tasks_.shortened[task.detail].issued + shortcut.lead) disturbed_.push_back(id);
      if (!shortcut.rigid && task.end - task.begin > shortcut.duration) disturbed_.push_back(id);
      for (const std::int32_t stream : shortcut.streams) follow(stream);
      for (const std::int32_t communicator : shortcut.communicators) take_turn(communicator);
      for (const std::int32_t link : shortcut.links) book(link);
    }
  }

  void inspect_links() {
    std::sort(bookings_.begin(), bookings_.end(), [](const Booking& a, const Booking& b) { return a.from < b.from; });
    // On each link, the call and the flow that end last of those that have begun.
    std::vector<TaskId> calls(system_.capacities.size(), kNone), flows = calls;
    for (const Booking& booking : bookings_) {
      keep_apart(calls[booking.link], booking.task, booking.from);
      keep_apart(flows[booking.link], booking.task, booking.from);
      TaskId& last = (is_cut(booking.task) ? calls : flows)[booking.link];
      if (last == kNone || tasks_.tasks[booking.task].end > tasks_.tasks[last].end) last = booking.task;
    }
  }

  const System& system_;
  const Tasks& tasks_;
  std::vector<bool> used_by_calls_;
  std::vector<TaskId> last_on_communicator_;
  std::vector<Booking> bookings_;
  std::vector<TaskId> disturbed_;
};

}  // namespace

Ticks run_with_shortcuts(const System& system, CancelToken cancel) {
  const StepRunner runner(system);
  // With every call cut short, each op of the step is still a task.
  std::int64_t fewest_tasks = 0;
  for (const RankClass& rank_class : system.rank_classes) fewest_tasks += std::ssize(rank_class.outline->lists.back());
  const std::int64_t allowance = runner.likely_tasks() / 2 + kFreeTasks;
  if (fewest_tasks > allowance) return runner.run(nullptr, cancel).step;

  const std::vector<Trial> trials = choose_trials(system);
  Tasks tasks = expand_trials(system, trials);
  run_tasks(system, tasks, nullptr, cancel);
  std::vector<Shortcut> shortcuts;
  shortcuts.reserve(trials.size());
  Choices choices(system.rank_classes.size());
  for (const Trial& trial : trials) {
    shortcuts.push_back(measure(system, trial, tasks, shortcuts.size()));
    const std::vector<Step>& steps = system.rank_classes[trial.rank_class].outline->lists.back();
    choices[trial.rank_class].resize(steps.size());
    for (std::size_t op = 0; op < steps.size(); ++op) {
      if (steps[op].routine == trial.call->routine && steps[op].stream == trial.call->stream) {
        choices[trial.rank_class][op] = &shortcuts.back();
      }
    }
  }
  // A round may be in vain, so together they get half of a plain simulation's tasks, and a few that cost nothing.
  const bool too_large = count_tasks(system, {}).ops > limits::kSimulatedOps;
  for (std::int64_t left = allowance, round = 0; round < kMostRounds; ++round) {
    tasks = {};
    left -= count_tasks(system, choices).tasks;
    if (left < 0 && !too_large) break;
    tasks = expand_tasks(system, choices, cancel);
    const Ticks step = run_tasks(system, tasks, nullptr, cancel);
    const std::vector<TaskId> disturbed =
        tasks.shortened.empty() ? std::vector<TaskId>() : Inspector(system, tasks).run();
    if (disturbed.empty()) return step;
    for (const TaskId id : disturbed) {
      const Tasks::Shortened& call = tasks.shortened[tasks.tasks[id].detail];
      choices[call.rank_class][call.op] = nullptr;
    }
  }
  tasks = {};
  return runner.run(nullptr, cancel).step;
}

}  // namespace meshwright::engine
