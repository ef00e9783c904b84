#include "model/nn/tape.h"

#include <algorithm>
#include <utility>

#include "model/base/rounding.h"
#include "model/nn/process_group.h"

namespace meshwright::nn {
namespace {

constexpr std::int64_t kArenaAlignment = 256;

/// Calls visit(variable, access), where the variable may be changed if the op may.
template <typename OpType, typename Visit>
void for_each_access(OpType& op, Visit&& visit) {
  if (auto* kernel = std::get_if<Kernel>(&op.action)) {
    for (auto& operand : kernel->operands) visit(operand.at.buffer, operand.access);
  } else if (auto* copy = std::get_if<Copy>(&op.action)) {
    for (auto& move : copy->moves) {
      if (!copy->fill) visit(move.from.buffer, Access::kRead);
      visit(move.to.buffer, copy->combine ? Access::kUpdate : Access::kWrite);
    }
  } else if (auto* collective = std::get_if<Collective>(&op.action)) {
    visit(collective->from.buffer, Access::kRead);
    if (collective->ragged) {
      visit(collective->ragged->sent.buffer, Access::kRead);
      visit(collective->ragged->received.buffer, Access::kRead);
    }
    visit(collective->to.buffer, Access::kWrite);
  } else if (auto* exchange = std::get_if<Exchange>(&op.action)) {
    for (auto& send : exchange->sends) visit(send.at.buffer, Access::kRead);
    for (auto& receive : exchange->receives) visit(receive.at.buffer, Access::kWrite);
  }
}

bool writes(const Op& op, BufferId wanted) {
  bool found = false;
  for_each_access(op,
                  [&](BufferId variable, Access access) { found |= variable == wanted && access != Access::kRead; });
  return found;
}

/// Makes each op wait for the ops of other streams that touch its variables. Communication also waits for the kernel
/// before it, as PyTorch's does.
void add_waits(std::vector<Op>& ops, std::size_t variables) {
  struct Touch {
    OpIndex read = kNone, written = kNone;
  };
  using ByStream = std::array<OpIndex, kLayerStreams>;
  ByStream none{};
  none.fill(kNone);
  std::vector<std::array<Touch, kLayerStreams>> touches(variables);
  std::vector<ByStream> waited(kLayerStreams, none);
  OpIndex last_compute = kNone;
  for (OpIndex index = 0; index < std::ssize(ops); ++index) {
    Op& op = ops[index];
    ByStream waits = none;
    waits[kComputeStream] = last_compute;
    for_each_access(op, [&](BufferId variable, Access access) {
      std::array<Touch, kLayerStreams>& all = touches[variable];
      for (StreamId other = 0; other < kLayerStreams; ++other)
        waits[other] = std::max({waits[other], all[other].written, access == Access::kRead ? kNone : all[other].read});
      (access == Access::kRead ? all[op.stream].read : all[op.stream].written) = index;
    });
    for (StreamId other = 0; other < kLayerStreams; ++other) {
      if (other != op.stream && waits[other] > waited[op.stream][other])
        op.waits.push_back(waited[op.stream][other] = waits[other]);
    }
    if (op.stream == kComputeStream) last_compute = index;
  }
}

}  // namespace

Tape::Tape(std::string name, bool split) : split_(split) { code_.name = std::move(name); }

BufferId Tape::add_variable(Variable variable) {
  code_.variables.push_back(std::move(variable));
  notes_.emplace_back();
  return static_cast<BufferId>(notes_.size()) - 1;
}

Matrix Tape::variable(std::string name, std::int64_t rows, std::int64_t width, DType dtype) {
  return {{add_variable({std::move(name), rows * width * size_of(dtype)})}, rows, width, dtype};
}

Matrix Tape::port(Port port, std::int64_t rows, std::int64_t width, DType dtype, std::int64_t offset) {
  return {{add_variable({"", rows * width * size_of(dtype), port, offset})}, rows, width, dtype};
}

void Tape::expose(const Matrix& matrix, Port port) { code_.variables[matrix.at.buffer].port = port; }

Matrix Tape::grow(const Matrix& matrix, std::int64_t rows) {
  const Matrix grown{matrix.at, rows, matrix.width, matrix.dtype};
  code_.variables[matrix.at.buffer].bytes = std::max(code_.variables[matrix.at.buffer].bytes, grown.bytes());
  return grown;
}

void Tape::add(Op op, bool pinned) {
  if (pass_ != Pass::kForward) {
    for_each_access(op, [&](BufferId& variable, Access) { variable = recalled(variable); });
  }
  steps_.push_back({std::move(op), pass_, pinned});
}

void Tape::for_weights(const std::function<void()>& body) {
  const Pass outer = std::exchange(pass_, split_ ? Pass::kWeight : Pass::kInput);
  body();
  pass_ = outer;
}

void Tape::without_gradient(const std::function<void()>& body) {
  const std::size_t before = closures_.size();
  body();
  closures_.resize(before);
}

Matrix Tape::checkpoint(const std::function<Matrix()>& body, bool pin_repeats) {
  const std::size_t first_variable = notes_.size(), first_step = steps_.size();
  const Matrix result = body();
  for (std::size_t i = first_variable; i < notes_.size(); ++i)
    notes_[i].forgotten = !code_.variables[i].port && static_cast<BufferId>(i) != result.at.buffer;
  on_backward([this, first_step, end = steps_.size(), pin_repeats] {
    for (std::size_t i = first_step; i < end; ++i) repeat({steps_[i].op, pass_, steps_[i].pinned || pin_repeats});
  });
  return result;
}

void Tape::with_backward(const std::function<void()>& body) {
  std::vector<std::function<void()>> outer = std::exchange(closures_, {});
  const bool split = std::exchange(split_, false);
  body();
  for (auto closure = closures_.rbegin(); closure != closures_.rend(); ++closure) (*closure)();
  split_ = split;
  closures_ = std::move(outer);
}

bool Tape::has_repeat(BufferId variable) const {
  return notes_[variable].repeat != kNone && notes_[variable].repeated_in <= pass_;
}

BufferId Tape::recalled(BufferId variable) {
  if (!notes_[variable].forgotten) return variable;
  if (!has_repeat(variable)) {
    for (std::size_t i = 0; i < steps_.size() && steps_[i].pass == Pass::kForward; ++i) {
      if (writes(steps_[i].op, variable)) repeat(steps_[i]);
    }
  }
  return notes_[variable].repeat;
}

void Tape::repeat(Step step) {
  for_each_access(step.op, [&](BufferId& variable, Access access) {
    if (access == Access::kRead) {
      variable = recalled(variable);
      return;
    }
    if (!has_repeat(variable)) {
      const BufferId again = add_variable({code_.variables[variable].name, code_.variables[variable].bytes});
      notes_[variable].repeat = again;
      notes_[variable].repeated_in = pass_;
    }
    variable = notes_[variable].repeat;
  });
  step.pass = pass_;
  step.op.label.phase = Phase::kRecompute;
  steps_.push_back(std::move(step));
}

void Tape::keep_results_of(Work::Kind kind) {
  for (const Step& step : steps_) {
    const auto* kernel = std::get_if<Kernel>(&step.op.action);
    if (kernel == nullptr || kernel->work.kind != kind) continue;
    for (const Operand& operand : kernel->operands) notes_[operand.at.buffer].kept |= operand.access != Access::kRead;
  }
}

void Tape::run_backward(bool repeat_forward, bool pin_repeats) {
  pass_ = Pass::kInput;
  const std::size_t forward_steps = steps_.size();
  if (repeat_forward) {
    for (std::size_t i = 0; i < notes_.size(); ++i) notes_[i].forgotten = !code_.variables[i].port && !notes_[i].kept;
    for (std::size_t i = 0; i < forward_steps; ++i) {
      bool kept = false;
      for_each_access(steps_[i].op, [&](BufferId variable, Access access) {
        kept |= access != Access::kRead && notes_[variable].kept;
      });
      if (!kept) repeat({steps_[i].op, pass_, steps_[i].pinned || pin_repeats});
    }
  }
  for (auto closure = closures_.rbegin(); closure != closures_.rend(); ++closure) (*closure)();
}

void Tape::drop_dead_steps() {
  std::vector<bool> needed(notes_.size());
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    bool& matters = step->pinned;
    for_each_access(step->op, [&](BufferId variable, Access access) {
      matters |= access != Access::kRead && (needed[variable] || code_.variables[variable].port);
    });
    if (!matters) continue;
    for_each_access(step->op, [&](BufferId variable, Access access) {
      if (access != Access::kWrite) needed[variable] = true;
    });
  }
  std::erase_if(steps_, [](const Step& step) { return !step.pinned; });
}

void Tape::place_variables() {
  std::vector<std::pair<Pass, Pass>> spans(notes_.size(), {Pass::kWeight, Pass::kForward});
  for (const Step& step : steps_) {
    for_each_access(step.op, [&](BufferId variable, Access) {
      spans[variable] = {std::min(spans[variable].first, step.pass), std::max(spans[variable].second, step.pass)};
    });
  }
  for (std::size_t i = 0; i < spans.size(); ++i) {
    Variable& variable = code_.variables[i];
    const auto [first, last] = spans[i];
    if (variable.port || first >= last) continue;
    const Port::Kind arena = first == Pass::kInput  ? Port::Kind::kPending
                             : notes_[i].offloaded  ? Port::Kind::kOffloaded
                             : last == Pass::kInput ? Port::Kind::kSaved
                                                    : Port::Kind::kKept;
    std::int64_t& used = code_.arena_bytes[static_cast<int>(arena)];
    variable.port = Port{arena};
    variable.offset = std::exchange(used, used + round_up(variable.bytes, kArenaAlignment));
  }
}

LayerCode Tape::finish() {
  drop_dead_steps();
  place_variables();
  for (int pass = 0; pass < kPasses; ++pass)
    code_.ops[pass].reserve(std::ranges::count(steps_, static_cast<Pass>(pass), &Step::pass));
  for (Step& step : steps_) {
    std::vector<Port>& ports = code_.ports[static_cast<int>(step.pass)];
    for_each_access(step.op, [&](BufferId variable, Access) {
      const std::optional<Port>& port = code_.variables[variable].port;
      if (port && std::find(ports.begin(), ports.end(), *port) == ports.end()) ports.push_back(*port);
    });
    code_.ops[static_cast<int>(step.pass)].push_back(std::move(step.op));
  }
  for (std::vector<Op>& ops : code_.ops) add_waits(ops, notes_.size());
  return std::move(code_);
}

}  // namespace meshwright::nn
