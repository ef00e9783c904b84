#include "sim/engine/tasks.h"

#include <algorithm>
#include <utility>

#include "model/base/limit_error.h"
#include "model/base/limits.h"
#include "model/base/units.h"
#include "sim/engine/large_vector.h"

namespace meshwright::engine {
namespace {

const Shortcut* choice_at(std::span<const Shortcut* const> choices, std::size_t op) {
  return op < choices.size() ? choices[op] : nullptr;
}

std::span<const Shortcut* const> choices_of(const Choices& choices, std::size_t rank_class) {
  return rank_class < choices.size() ? std::span(choices[rank_class]) : std::span<const Shortcut* const>();
}

/// The ops from `first` to `end` are left out. Those from `alike` to `first` stand for the last ones before `end`.
struct Omission {
  std::size_t alike = 0, first = SIZE_MAX, end = SIZE_MAX;
};

class Expander {
 public:
  explicit Expander(const System& system)
      : system_(system),
        turn_of_seat_(system.channel_of_seat.size()),
        rendezvous_(system.seats_at_channel.size()),
        last_on_communicator_(system.communicators, kNone) {}

  void reserve(Size size) {
    require_within_limit(size);
    reserve_large(out_.tasks, size.tasks + 1);
  }

  void add_step(std::int32_t rank_class, std::span<const Shortcut* const> choices, Omission omission = {}) {
    begin_rank_class(rank_class);
    expand(rank_class_->outline->lists.back(), Phase::kNone, kNone, choices, omission);
  }

  void add_trial(const Trial& trial) {
    begin_rank_class(trial.rank_class);
    issued_ = -kLongest;
    const TaskId gate = append(*trial.call);
    if (gate > 0) out_.waits.push_back(gate - 1);
    expand_call(*trial.call, Phase::kNone, gate);
  }

  Tasks finish() {
    out_.first_task.push_back(next_id());
    out_.tasks.push_back({.first_wait = static_cast<std::int32_t>(out_.waits.size())});
    out_.starts.resize(out_.visits.size());
    return std::move(out_);
  }

 private:
  TaskId next_id() const { return static_cast<TaskId>(out_.tasks.size()); }

  void begin_rank_class(std::int32_t rank_class) {
    rank_class_id_ = rank_class;
    rank_class_ = &system_.rank_classes[rank_class];
    issued_ = 0;
    last_launch_ = kNone;
    tails_.assign(rank_class_->outline->streams, kNone);
    out_.first_task.push_back(next_id());
  }

  // `gate` is the joint at the start of the innermost call.
  void expand(const std::vector<Step>& steps, Phase outer, TaskId gate, std::span<const Shortcut* const> choices = {},
              Omission omission = {}) {
    const std::size_t frame = task_of_op_.size();
    task_of_op_.resize(frame + steps.size());
    for (std::size_t op = 0; op < steps.size(); op += steps[op].span) {
      if (op == omission.first) {
        TaskId* const tasks = task_of_op_.data() + frame;
        std::copy_backward(tasks + omission.alike, tasks + omission.first, tasks + omission.end);
        if ((op = omission.end) == steps.size()) break;
      }
      const Step& step = steps[op];
      const Phase phase = step.op->label.phase != Phase::kNone ? step.op->label.phase : outer;
      const TaskId id = append(step);
      for (const OpIndex wait : step.op->waits) {
        if (steps[wait].stream != step.stream) out_.waits.push_back(task_of_op_[frame + wait]);
      }
      if (previous_ < gate) out_.waits.push_back(gate);
      if (step.kind != Step::Kind::kCall) {
        describe(out_.tasks.back(), phase);
      } else if (const Shortcut* shortcut = choice_at(choices, op)) {
        cut_short(out_.tasks.back(), *shortcut, static_cast<OpIndex>(op));
      } else {
        expand_call(step, phase, id);
      }
      task_of_op_[frame + op + step.span - 1] = next_id() - 1;
    }
    task_of_op_.resize(frame);
  }

  void cut_short(Task& task, const Shortcut& shortcut, OpIndex op) {
    task.kind = Task::Kind::kShortcut;
    task.detail = static_cast<std::int32_t>(out_.shortened.size());
    out_.shortened.push_back({&shortcut, rank_class_id_, op, issued_});
    issued_ = later_by(issued_, shortcut.issuing);
    if (shortcut.first_launch != kUnknown) put_in_order(task);
  }

  void put_in_order(Task& newest) {
    newest.ordered = true;
    newest.follows = std::exchange(last_launch_, next_id() - 1);
  }

  void take_turn(Task& newest) {
    const TaskId before =
        std::exchange(last_on_communicator_[rank_class_->communicator_of(*newest.step)], next_id() - 1);
    if (before >= out_.first_task.back() && out_.tasks[before].step->stream != newest.step->stream) {
      out_.waits.push_back(before);
    }
    if (system_.launch_order) put_in_order(newest);
  }

  TaskId append(const Step& step) {
    const TaskId id = next_id();
    previous_ = std::exchange(tails_[step.stream], id);
    if (previous_ == kNone) {
      out_.streams.push_back({rank_class_id_, id});
    } else {
      out_.tasks[previous_].next = id;
    }
    out_.tasks.push_back({.step = &step, .first_wait = static_cast<std::int32_t>(out_.waits.size())});
    return id;
  }

  void expand_call(const Step& call, Phase phase, TaskId gate) {
    expand(rank_class_->outline->lists[call.routine], phase, gate);
    append(call);
    for (std::int32_t stream = 0; stream < std::ssize(tails_); ++stream) {
      if (stream != call.stream && tails_[stream] > gate) out_.waits.push_back(tails_[stream]);
    }
  }

  void describe(Task& task, Phase phase) {
    const Step& step = *task.step;
    if (step.kind == Step::Kind::kMark) {
      task.kind = Task::Kind::kMark;
      return;
    }
    task.issued = issued_;
    if (step.kind == Step::Kind::kWork) {
      task.kind = phase == Phase::kOptimizer ? Task::Kind::kOptimizer : Task::Kind::kCompute;
      task.detail = step.batch;
      issued_ = later_by(issued_, rank_class_->batches[step.batch].issuing);
      return;
    }
    task.issued = std::max(issued_, step.earliest);
    issued_ = later_by(issued_, system_.launch);
    task.kind = Task::Kind::kCommunication;
    task.detail = static_cast<std::int32_t>(out_.visits.size());
    for (const RankClass::Use& use : rank_class_->uses_of(step)) visit(use.seat);
    if (step.through_nccl) take_turn(task);
  }

  void visit(std::int32_t seat) {
    const ChannelId channel = system_.channel_of_seat[seat];
    std::vector<std::int32_t>& rendezvous = rendezvous_[channel];
    const std::int32_t turn = turn_of_seat_[seat]++;
    if (turn == std::ssize(rendezvous)) {
      rendezvous.push_back(static_cast<std::int32_t>(out_.seats_at_rendezvous.size()));
      out_.seats_at_rendezvous.push_back(system_.seats_at_channel[channel]);
    }
    out_.visits.push_back(rendezvous[turn]);
  }

  const System& system_;
  std::int32_t rank_class_id_ = 0;
  const RankClass* rank_class_ = nullptr;
  Ticks issued_ = 0;
  TaskId previous_ = kNone;  // on the stream of the task last appended
  std::vector<TaskId> tails_;
  std::vector<TaskId> task_of_op_;  // a stack of the lists being expanded
  std::vector<std::int32_t> turn_of_seat_;
  std::vector<std::vector<std::int32_t>> rendezvous_;  // of each class of channels
  std::vector<TaskId> last_on_communicator_;
  TaskId last_launch_ = kNone;
  Tasks out_;
};

}  // namespace

Size count_tasks(const System& system, const Choices& choices) {
  Size size;
  for (std::size_t rank_class = 0; rank_class < system.rank_classes.size(); ++rank_class) {
    const Outline& outline = *system.rank_classes[rank_class].outline;
    const std::vector<Step>& steps = outline.lists.back();
    for (std::size_t op = 0; op < steps.size(); ++op) {
      size += choice_at(choices_of(choices, rank_class), op) != nullptr ? Size{1, 1} : outline.size_of(steps[op]);
    }
  }
  return size;
}

void require_within_limit(Size size) {
  if (size.ops <= limits::kSimulatedOps) return;
  throw LimitError("the plan is too large to simulate: its distinct ranks run more than the limit of {} ops a step",
                   format_count(limits::kSimulatedOps));
}

Tasks expand_tasks(const System& system, const Choices& choices, CancelToken cancel) {
  Expander expander(system);
  expander.reserve(count_tasks(system, choices));
  for (std::int32_t rank_class = 0; rank_class < std::ssize(system.rank_classes); ++rank_class) {
    cancel.check();
    expander.add_step(rank_class, choices_of(choices, rank_class));
  }
  return expander.finish();
}

Tasks expand_short(const System& system, const std::vector<Repeats>& repeats, std::int32_t left_out,
                   CancelToken cancel) {
  std::vector<Omission> omissions;
  Size size;
  for (const RankClass& rank_class : system.rank_classes) {
    const auto [first, end, period] = repeats[omissions.size()];
    const Omission& omission = omissions.emplace_back(Omission{static_cast<std::size_t>(first),
                                                               static_cast<std::size_t>(end - left_out * period),
                                                               static_cast<std::size_t>(end)});
    const std::vector<Step>& steps = rank_class.outline->lists.back();
    for (std::size_t op = 0; op < steps.size(); ++op) {
      if (op < omission.first || op >= omission.end) size += rank_class.outline->size_of(steps[op]);
    }
  }
  Expander expander(system);
  expander.reserve(size);
  for (std::int32_t rank_class = 0; rank_class < std::ssize(omissions); ++rank_class) {
    cancel.check();
    expander.add_step(rank_class, {}, omissions[rank_class]);
  }
  return expander.finish();
}

Tasks expand_trials(const System& system, const std::vector<Trial>& trials) {
  Size size;
  for (const Trial& trial : trials) size += system.rank_classes[trial.rank_class].outline->size_of(*trial.call);
  Expander expander(system);
  expander.reserve(size);
  for (const Trial& trial : trials) expander.add_trial(trial);
  return expander.finish();
}

}  // namespace meshwright::engine
