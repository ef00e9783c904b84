#include "sim/engine/rank_time.h"

#include <algorithm>

#include "model/plan/kernel_signature.h"

namespace meshwright::engine {
namespace {

struct Gap {
  Ticks from = 0, to = 0;
};

/// A stretch of work without a pause.
struct Busy {
  Ticks begin = 0, end = 0;
  bool optimizer = false;
};

template <typename Item, typename Key>
void sort_by(std::vector<Item>& items, Key key) {
  if (!std::ranges::is_sorted(items, {}, key)) std::ranges::stable_sort(items, {}, key);
}

class Ledger {
 public:
  void add(std::string_view name, Ticks ticks) {
    auto part = std::find_if(parts_.begin(), parts_.end(), [&](const auto& known) { return known.first == name; });
    if (part == parts_.end()) part = parts_.emplace(part, name, 0);
    part->second += ticks;
  }

  std::vector<RankTime::Part> close(Ticks step) {
    for (const auto& part : parts_) step -= part.second;
    add("idle", step);
    std::vector<RankTime::Part> parts;
    for (const auto& [name, ticks] : parts_) {
      if (ticks > 0) parts.push_back({std::string(name), to_seconds(ticks)});
    }
    return parts;
  }

 private:
  std::vector<std::pair<std::string_view, Ticks>> parts_;
};

// Returns the times at which no work runs.
std::vector<Gap> book_work(const std::vector<Busy>& work, Ticks step, Ledger& ledger, RankTime& time) {
  std::vector<Gap> gaps;
  Ticks covered = 0, compute = 0, optimizer = 0;
  for (const Busy& busy : work) {
    if (busy.begin > covered) gaps.push_back({covered, busy.begin});
    (busy.optimizer ? optimizer : compute) += std::max(covered, busy.end) - std::max(covered, busy.begin);
    covered = std::max(covered, busy.end);
  }
  gaps.push_back({covered, step});
  ledger.add("compute", compute);
  ledger.add("optimizer", optimizer);
  time.first_start_s = work.empty() ? 0 : to_seconds(work.front().begin);
  time.last_end_s = to_seconds(covered);
  time.busy_s = to_seconds(compute + optimizer);
  return gaps;
}

void book_communication(const Plan& plan, const std::vector<const Task*>& tasks, std::vector<Gap> gaps,
                        const SteadyState& steady, Ledger& ledger) {
  std::vector<Gap> open;  // unclaimed, and before the end of the task at hand
  auto gap = gaps.begin();
  for (const Task* task : tasks) {
    const Ticks end = steady.stretched(task->end);
    for (; gap != gaps.end() && gap->to <= end; ++gap) open.push_back(*gap);
    if (gap != gaps.end() && gap->from < end) {
      open.push_back({gap->from, end});
      gap->from = end;
    }
    // Until its last peer has come, a rank waits for that peer and not for the links.
    const Ticks from = steady.stretched(std::max(task->begin, task->joined));
    Ticks exposed = 0;
    while (!open.empty() && open.back().to > from) {
      exposed += open.back().to - std::max(open.back().from, from);
      open.back().to = from;
      if (open.back().to <= open.back().from) open.pop_back();
    }
    if (exposed > 0) ledger.add(part_of(plan, *task->step->op), exposed);
  }
}

}  // namespace

bool is_framework_time(const Op& op) {
  const auto* kernel = std::get_if<Kernel>(&op.action);
  return kernel != nullptr && kernel->work.seconds && kernels::is_placeholder(kernel->name);
}

std::string_view part_of(const Plan& plan, const Op& op) {
  if (is_framework_time(op)) return kFramework;
  if (const auto* collective = std::get_if<Collective>(&op.action)) return plan.groups[collective->group].name;
  if (const auto* exchange = std::get_if<Exchange>(&op.action)) return plan.groups[exchange->group].name;
  return std::holds_alternative<FileAccess>(op.action) ? "disk" : "host";
}

RankTime account_for(const Plan& plan, const System& system, const RankClass& rank_class, std::span<const Task> tasks,
                     const SteadyState& steady, Ticks step) {
  std::vector<Busy> work;
  std::vector<const Task*> communication;
  for (const Task& task : tasks) {
    const bool optimizer = task.kind == Task::Kind::kOptimizer;
    if (task.kind == Task::Kind::kCommunication || (task.is_work() && is_framework_time(*task.step->op))) {
      communication.push_back(&task);
    } else if (task.is_work() && task.end - task.begin == rank_class.batches[task.detail].duration) {
      work.push_back({steady.stretched(task.begin), steady.stretched(task.end), optimizer});
    } else if (task.is_work()) {
      for_each_op(system, rank_class, task, [&](const Step& op, Ticks begin, Ticks end) {
        if (op.kind == Step::Kind::kWork) work.push_back({steady.stretched(begin), steady.stretched(end), optimizer});
      });
    }
  }
  sort_by(work, &Busy::begin);
  sort_by(communication, &Task::end);
  RankTime time;
  Ledger ledger;
  book_communication(plan, communication, book_work(work, step, ledger, time), steady, ledger);
  time.parts = ledger.close(step);
  return time;
}

}  // namespace meshwright::engine
