#include "sim/engine/tasks.h"

#include <algorithm>
#include <utility>

#include "model/base/limits.h"
#include "model/base/units.h"

namespace meshwright::engine {
namespace {

// An upper bound, since some calls need no joints.
std::int64_t count_tasks(const Outline& outline) {
  std::vector<std::int64_t> counts;
  for (const std::vector<Step>& steps : outline.lists) {
    std::int64_t count = 0;
    for (const Step& step : steps) count += step.kind == Step::Kind::kCall ? counts.at(step.routine) + 2 : 1;
    counts.push_back(std::min(count, limits::kSimulatedOps + 1));
  }
  return counts.back();
}

class Expander {
 public:
  explicit Expander(const System& system)
      : system_(system), turn_of_seat_(system.channel_of_seat.size()), meetings_(system.seats_at_channel.size()) {}

  Tasks run(CancelToken cancel) {
    std::int64_t count = 0;
    for (const Actor& actor : system_.actors) count += count_tasks(*actor.outline);
    if (count > limits::kSimulatedOps) {
      throw InputError("the plan is too large to simulate: its distinct ranks run more than the limit of {} ops a step",
                       format_count(limits::kSimulatedOps));
    }
    out_.tasks.reserve(count + 1);
    for (const Actor& actor : system_.actors) {
      cancel.check();
      add_actor(actor);
    }
    out_.first_task.push_back(next_id());
    out_.tasks.push_back({.first_wait = static_cast<std::int32_t>(out_.waits.size())});
    return std::move(out_);
  }

 private:
  TaskId next_id() const { return static_cast<TaskId>(out_.tasks.size()); }

  void add_actor(const Actor& actor) {
    actor_ = &actor;
    issued_ = 0;
    tails_.assign(actor.outline->streams, kNone);
    out_.first_task.push_back(next_id());
    expand(actor.outline->lists.back(), Phase::kNone, kNone);
  }

  // `gate` is the joint at the start of the innermost call.
  void expand(const std::vector<Step>& steps, Phase outer, TaskId gate) {
    const std::size_t frame = task_of_op_.size();
    for (const Step& step : steps) {
      const Phase phase = step.op->label.phase != Phase::kNone ? step.op->label.phase : outer;
      const TaskId id = append(step);
      for (const OpIndex wait : step.op->waits) out_.waits.push_back(task_of_op_.at(frame + wait));
      if (previous_ < gate) out_.waits.push_back(gate);
      if (step.kind == Step::Kind::kCall) {
        expand(actor_->outline->lists[step.routine], phase, id);
        close_call(step, id);
      } else {
        describe(out_.tasks.back(), phase);
      }
      task_of_op_.push_back(next_id() - 1);
    }
    task_of_op_.resize(frame);
  }

  TaskId append(const Step& step) {
    const TaskId id = next_id();
    previous_ = std::exchange(tails_[step.stream], id);
    if (previous_ == kNone) {
      out_.lanes.push_back({static_cast<std::int32_t>(out_.first_task.size() - 1), id});
    } else {
      out_.tasks[previous_].next = id;
    }
    out_.tasks.push_back({.step = &step, .first_wait = static_cast<std::int32_t>(out_.waits.size())});
    return id;
  }

  void close_call(const Step& call, TaskId gate) {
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
    task.begin = std::max(issued_, step.earliest);
    issued_ = later_by(issued_, system_.launch);
    if (step.kind == Step::Kind::kWork) {
      task.kind = phase == Phase::kOptimizer ? Task::Kind::kOptimizer : Task::Kind::kCompute;
      return;
    }
    task.kind = Task::Kind::kCommunication;
    task.first_visit = static_cast<std::int32_t>(out_.visits.size());
    for (std::int32_t use = step.first_use; use < step.end_use; ++use) visit(actor_->uses[use].seat);
  }

  void visit(std::int32_t seat) {
    const ChannelId channel = system_.channel_of_seat[seat];
    std::vector<std::int32_t>& meetings = meetings_[channel];
    const std::int32_t turn = turn_of_seat_[seat]++;
    if (turn == std::ssize(meetings)) {
      meetings.push_back(static_cast<std::int32_t>(out_.seats_at_meeting.size()));
      out_.seats_at_meeting.push_back(system_.seats_at_channel[channel]);
    }
    out_.visits.push_back(meetings[turn]);
  }

  const System& system_;
  const Actor* actor_ = nullptr;
  Ticks issued_ = 0;
  TaskId previous_ = kNone;  // on the stream of the task last appended
  std::vector<TaskId> tails_;
  std::vector<TaskId> task_of_op_;  // a stack of the lists being expanded
  std::vector<std::int32_t> turn_of_seat_;
  std::vector<std::vector<std::int32_t>> meetings_;  // of each class of channels
  Tasks out_;
};

}  // namespace

Tasks expand_tasks(const System& system, CancelToken cancel) { return Expander(system).run(cancel); }

}  // namespace meshwright::engine
