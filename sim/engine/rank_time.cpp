#include "sim/engine/rank_time.h"

#include <algorithm>

#include "model/plan/kernel_signature.h"

namespace meshwright::engine {
namespace {

struct Gap {
  Ticks from = 0, to = 0;
};

template <typename Key>
void sort_by(std::vector<const Task*>& tasks, Key key) {
  const auto before = [&](const Task* a, const Task* b) { return a->*key < b->*key; };
  if (!std::is_sorted(tasks.begin(), tasks.end(), before)) std::stable_sort(tasks.begin(), tasks.end(), before);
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
std::vector<Gap> book_work(const std::vector<const Task*>& work, Ticks step, Ledger& ledger, RankTime& time) {
  std::vector<Gap> gaps;
  Ticks covered = 0, compute = 0, optimizer = 0;
  for (const Task* task : work) {
    if (task->begin > covered) gaps.push_back({covered, task->begin});
    (task->kind == Task::Kind::kOptimizer ? optimizer : compute) +=
        std::max(covered, task->end) - std::max(covered, task->begin);
    covered = std::max(covered, task->end);
  }
  gaps.push_back({covered, step});
  ledger.add("compute", compute);
  ledger.add("optimizer", optimizer);
  time.first_start_s = work.empty() ? 0 : to_seconds(work.front()->begin);
  time.last_end_s = to_seconds(covered);
  time.busy_s = to_seconds(compute + optimizer);
  return gaps;
}

void book_communication(const Plan& plan, const std::vector<const Task*>& tasks, std::vector<Gap> gaps,
                        Ledger& ledger) {
  std::vector<Gap> open;  // unclaimed, and before the end of the task at hand
  auto gap = gaps.begin();
  for (const Task* task : tasks) {
    for (; gap != gaps.end() && gap->to <= task->end; ++gap) open.push_back(*gap);
    if (gap != gaps.end() && gap->from < task->end) {
      open.push_back({gap->from, task->end});
      gap->from = task->end;
    }
    Ticks exposed = 0;
    while (!open.empty() && open.back().to > task->begin) {
      exposed += open.back().to - std::max(open.back().from, task->begin);
      open.back().to = task->begin;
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

RankTime account_for(const Plan& plan, std::span<const Task> tasks, Ticks step) {
  std::vector<const Task*> work, communication;
  for (const Task& task : tasks) {
    if (task.is_work()) (is_framework_time(*task.step->op) ? communication : work).push_back(&task);
    if (task.kind == Task::Kind::kCommunication) communication.push_back(&task);
  }
  sort_by(work, &Task::begin);
  sort_by(communication, &Task::end);
  RankTime time;
  Ledger ledger;
  book_communication(plan, communication, book_work(work, step, ledger, time), ledger);
  time.parts = ledger.close(step);
  return time;
}

}  // namespace meshwright::engine
