#include "model/plan/verify/structure.h"

#include <algorithm>
#include <cmath>

#include "model/base/limits.h"
#include "model/plan/addresses.h"

namespace meshwright {
namespace {

// Sums and products of a few such sizes stay far from overflow.
constexpr std::int64_t kLargest = limits::kTensorBytes * 8;
constexpr StreamId kMostStreams = 1 << 24;

void require(bool holds, std::string_view what) {
  if (!holds) throw PlanFault(std::string(what));
}
void require_index(std::int64_t index, std::size_t count, std::string_view what) {
  if (index < 0 || index >= static_cast<std::int64_t>(count)) throw PlanFault("there is no {} {}", what, index);
}
void require_size(double size, std::string_view what) {
  if (!(size >= 0 && size <= kLargest)) throw PlanFault("{} of {} is out of range", what, size);
}

class ProgramCheck {
 public:
  ProgramCheck(const Plan& plan, const Program& program) : plan_(plan), program_(program) {}

  void run() {
    for (const Buffer& buffer : program_.buffers) check(buffer);
    for (const Shift& shift : program_.shifts) {
      for (const Shift::Term& term : shift.terms) {
        check_group(term.group);
        require_size(std::abs(static_cast<double>(term.stride)) * plan_.ranks(), "a shift");
      }
    }
    for (const Binding& binding : program_.bindings) check(binding);
    for (const Routine& routine : program_.routines) {
      for (const BufferId parameter : routine.parameters) {
        require_index(parameter, program_.buffers.size(), "buffer");
        require(program_.buffers[parameter].lifetime == Lifetime::kArgument, "a parameter is not an argument buffer");
      }
      check(routine.ops, routine.parameters, routine.name);
    }
    for (const Section section : kSections) check(program_.ops(section), {}, name_of(section));
  }

 private:
  void check_group(GroupId group) const { require_index(group, plan_.groups.size(), "group"); }
  void check_shift(ShiftId shift) const {
    if (shift != kNone) require_index(shift, program_.shifts.size(), "shift");
  }
  void check(const Address& address) const {
    require_index(address.buffer, program_.buffers.size(), "buffer");
    check_shift(address.shift);
    require_size(std::abs(static_cast<double>(address.offset)), "an offset");
  }
  void check_span(const Address& address, std::int64_t bytes) const {
    require_size(bytes, "a byte count");
    require(bytes == 0 || address.buffer != kNone, "an address is missing");
  }

  void check(const Buffer& buffer) const {
    require_size(buffer.bytes, "a buffer size");
    if (buffer.series == kNone) return;
    require_index(buffer.series, plan_.series.size(), "series");
    const Series& series = plan_.series[buffer.series];
    require(!series.names.empty() && series.names.size() == series.tensor_steps.size() && series.tensor_steps[0] == 0,
            "a series needs a name and a step for each member, from 0");
    require(buffer.lifetime == Lifetime::kPersistent && buffer.bytes % std::ssize(series.names) == 0,
            "a buffer of a series must be persistent, and equal slabs");
  }
  void check_members(const Binding& binding) const {
    const std::int32_t series = program_.buffers[binding.at.buffer].series;
    if (series == kNone) return;
    for (const TensorId step : plan_.series[series].tensor_steps) {
      require_index(std::int64_t{binding.tensor} + step, plan_.tensors.size(), "tensor");
    }
  }

  void check(const Binding& binding) const {
    require_index(binding.at.buffer, program_.buffers.size(), "buffer");
    check_members(binding);
    require_index(binding.tensor, plan_.tensors.size(), "tensor");
    const Tensor& tensor = plan_.tensors[binding.tensor];
    const bool stepped = binding.role == Binding::Role::kStepInput;
    if (binding.region.size() + stepped != tensor.shape.size() && binding.role != Binding::Role::kStepOutput) {
      throw PlanFault("a binding of {} has {} dims, and the tensor {}", tensor.name, binding.region.size(),
                      tensor.shape.size());
    }
    require(binding.region_shifts.empty() || binding.region_shifts.size() == binding.region.size(),
            "a binding needs one shift a dim");
    for (const ShiftId shift : binding.region_shifts) check_shift(shift);
    check_shift(binding.tensor_shift);
    double count = 1;
    for (const auto& intervals : binding.region) {
      double size = 0;
      for (const Interval& interval : intervals) {
        require_size(std::abs(static_cast<double>(interval.start)), "an interval's start");
        require_size(interval.size, "an interval's size");
        size += static_cast<double>(interval.size);
      }
      count *= std::max(size, 1.0);
    }
    require_size(count, "a binding's size");
    require_index(binding.term, std::clamp(binding.terms, 0, limits::kRanks), "term");
    if (binding.at.buffer == kNone && elements(local_shape(binding.region)) == 0) return;
    check(binding.at);
    require(program_.buffers[binding.at.buffer].lifetime == Lifetime::kPersistent,
            "a binding needs a persistent buffer");
  }

  void check(const Copy& copy) const {
    require(copy.combine != Reduction::kAvg, "a copy cannot combine by average");
    require(copy.divide != 0, "a copy divides by zero");
    for (const Move& move : copy.moves) {
      auto count = static_cast<double>(move.run);
      require_size(count, "a run");
      for (const Move::Axis& axis : move.axes) {
        require_size(axis.count, "a count");
        require_size(static_cast<double>(axis.count) * static_cast<double>(axis.from_stride), "a stride");
        require_size(static_cast<double>(axis.count) * static_cast<double>(axis.to_stride), "a stride");
        require_size(count *= static_cast<double>(axis.count), "a box");
      }
      check_span(move.to, move.elements());
      if (!copy.fill) check_span(move.from, move.elements());
    }
  }
  void check(const Collective& collective) const {
    check_group(collective.group);
    require_size(collective.count, "a count");
    require_index(collective.root, list_size(collective.group), "root");
    require_size(collective.time_share * static_cast<double>(collective.count), "a collective's share of time");
    if (!collective.ragged) return;
    const Ragged& ragged = *collective.ragged;
    require(collective.kind == CollectiveKind::kAllToAll, "only an all-to-all takes sizes at run time");
    require(ragged.entries > 0 && ragged.row > 0, "run-time sizes need entries, and rows that are not empty");
    require_size(static_cast<double>(ragged.entries) * static_cast<double>(list_size(collective.group)), "a count");
    for (const auto& [at, rows] : {std::pair{collective.from, ragged.from_rows}, {collective.to, ragged.to_rows}}) {
      require_size(static_cast<double>(rows) * static_cast<double>(ragged.row), "a bound");
      check_span(at, rows);
    }
    for (const Address& sizes : {ragged.sent, ragged.received}) check_span(sizes, ragged.entries);
  }
  void check(const Exchange& exchange) const {
    check_group(exchange.group);
    require_size(exchange.delay_s.value_or(0), "a delay");
    require_size(exchange.start_s, "a start time");
    const std::size_t members = list_size(exchange.group);
    for (const auto* transfers : {&exchange.sends, &exchange.receives}) {
      for (const Transfer& transfer : *transfers) {
        if (!exchange.relative) require_index(transfer.peer, members, "peer");
        require_size(transfer.bytes, "a byte count");
      }
    }
  }
  void check(const Kernel& kernel) const {
    for (const Operand& operand : kernel.operands) {
      check_span(operand.at, operand.bytes);
      require(!operand.sizes || (operand.dtype == DType::kInt32 && operand.access == Access::kRead),
              "run-time sizes are int32, and only read");
    }
    require(kernel.work.slowdown >= 0 && std::isfinite(kernel.work.slowdown) && kernel.work.launches >= 0,
            "a kernel's slowdown or launches are out of range");
    for (const Index& integer : kernel.integers) check_shift(integer.shift);
    require_size(kernel.work.seconds.value_or(0), "a kernel's time");
    require(kernel.work.flops >= 0 && kernel.work.bytes >= 0 && std::isfinite(kernel.work.flops + kernel.work.bytes),
            "a kernel's work is out of range");
  }
  void check(const FileAccess& access) const {
    require_index(access.file, plan_.files.size(), "file");
    for (const FileAccess::Range& range : access.ranges) {
      require_size(range.file_offset, "a file offset");
      check_span(range.at, range.bytes);
    }
  }
  void check(const Call& call) {
    require_index(call.routine, depths_.size(), "earlier routine");
    require(call.arguments.size() == program_.routines[call.routine].parameters.size(),
            "a call has the wrong number of arguments");
    depth_ = std::max(depth_, depths_[call.routine] + 1);
    require(depth_ <= limits::kNesting, "calls are nested too deeply");
  }
  void check(const Mark& mark) const {
    for (const BufferId buffer : mark.keeps) require_index(buffer, program_.buffers.size(), "buffer");
  }

  void check(const std::vector<Op>& ops, const std::vector<BufferId>& parameters, std::string_view where) {
    depth_ = 0;
    for (std::size_t index = 0; index < ops.size(); ++index) {
      const Op& op = ops[index];
      try {
        require_index(op.stream, kMostStreams, "stream");
        for (const OpIndex wait : op.waits) require_index(wait, index, "earlier op");
        if (op.label.name != kNone) require_index(op.label.name, plan_.names.size(), "name");
        require(!op.condition || std::holds_alternative<Copy>(op.action) || std::holds_alternative<Kernel>(op.action),
                "only a copy or kernel can have a condition");
        std::visit([&](const auto& action) { check(action); }, op.action);
        for_each_address(op, [&](const Address& address) { check(address); });
        for_each_buffer(op, [&](BufferId buffer) {
          require(program_.buffers[buffer].lifetime != Lifetime::kArgument ||
                      std::find(parameters.begin(), parameters.end(), buffer) != parameters.end(),
                  "an argument is used outside its routine");
        });
      } catch (const PlanFault& fault) {
        throw PlanFault("{}, op {}: {}", where, index, fault.what());
      }
    }
    if (depths_.size() < program_.routines.size()) depths_.push_back(depth_);
  }

  std::size_t list_size(GroupId group) const { return plan_.groups[group].lists.front().size(); }

  const Plan& plan_;
  const Program& program_;
  std::vector<int> depths_;  // of the routines checked so far
  int depth_ = 0;
};

void check_groups(const Plan& plan) {
  std::vector<const Group*> last_seen_in(plan.ranks());
  for (const Group& group : plan.groups) {
    require(!group.lists.empty(), "a group has no ranks");
    require_size(group.network_slowdown, "a slowdown");
    for (const auto& list : group.lists) {
      require(!list.empty(), "a group has an empty list");
      require(list.size() == group.lists.front().size(), "the lists of a group differ in size");
      for (const Rank rank : list) {
        require_index(rank, plan.ranks(), "rank");
        if (last_seen_in[rank] == &group) throw PlanFault("rank {} is in group {} twice", rank, group.name);
        last_seen_in[rank] = &group;
      }
    }
  }
}

// All ranks meet before each run, and a run leaves what one op would.
void check_repeats(const Plan& plan) {
  if (plan.repeats.empty()) return;
  for (const std::int32_t count : plan.repeats)
    require(count >= 1 && count <= 1000, "a count of repeats is out of range");
  for (const Program& program : plan.programs) {
    require(program.ops().size() == plan.repeats.size(), "repeats need a count for each op of the step");
    for (const Op& op : program.ops()) {
      const auto* collective = std::get_if<Collective>(&op.action);
      const bool apart = collective != nullptr && collective->from.buffer != collective->to.buffer;
      require(apart || std::holds_alternative<Exchange>(op.action),
              "only exchanges, and collectives that are not in place, can be repeated");
    }
  }
}

}  // namespace

void check_structure(const Plan& plan) {
  require(plan.ranks() > 0 && plan.ranks() <= limits::kRanks, "the number of ranks is out of range");
  for (const std::int32_t program : plan.program_of_rank) require_index(program, plan.programs.size(), "program");
  require_size(plan.runtime.launch_s, "a launch time");
  require_size(plan.runtime.kernel_slowdown, "a slowdown");
  require_size(plan.memory.fragmentation, "the allocator's share");
  require_size(plan.memory.overhead_bytes, "the memory outside the allocator");
  require_size(plan.memory.cached_bytes, "the allocator's cache");
  require(plan.memory.programs_per_stage > 0, "a stage has no program");
  for (const std::int64_t steps : {plan.stepping.first_step, plan.stepping.steps, plan.stepping.input_steps})
    require_size(steps, "a count of steps");
  for (const BufferArray& array : plan.arrays) {
    for (const std::int64_t size : array.inner_shape) require_size(size, "an array's dim");
  }
  for (const Tensor& tensor : plan.tensors) {
    double count = 1;
    for (const std::int64_t size : tensor.shape) {
      require_size(size, "a tensor's dim");
      require_size(count *= std::max<double>(size, 1), "a tensor's size");
    }
  }
  check_groups(plan);
  check_repeats(plan);
  for (std::size_t index = 0; index < plan.programs.size(); ++index) {
    try {
      ProgramCheck(plan, plan.programs[index]).run();
    } catch (const PlanFault& fault) {
      throw PlanFault("program {}, {}", index, fault.what());
    }
  }
}

}  // namespace meshwright
