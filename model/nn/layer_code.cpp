#include "model/nn/layer_code.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/plan/addresses.h"

namespace meshwright::nn {
namespace {

constexpr std::array<std::string_view, kPasses> kPassNames = {"forward", "backward", "weight_gradient"};
constexpr std::array<std::string_view, 13> kPortNames = {"saved",   "kept",       "pending",  "offloaded", "tokens",
                                                         "loss",    "loss_scale", "output",   "d_output",  "input",
                                                         "d_input", "weights",    "gradients"};

}  // namespace

std::optional<Pass> LayerCode::last_use(Port port) const {
  for (int pass = kPasses - 1; pass >= 0; --pass) {
    if (std::find(ports[pass].begin(), ports[pass].end(), port) != ports[pass].end()) return static_cast<Pass>(pass);
  }
  return std::nullopt;
}

double LayerCode::seconds(Pass pass, const CostModel& cost) const {
  double sum = 0;
  for (const Op& op : ops[static_cast<int>(pass)]) {
    if (const auto* kernel = std::get_if<Kernel>(&op.action)) sum += cost.kernel_seconds(kernel->work);
  }
  return sum;
}

RoutineId LayerCode::add_routine(Pass pass, Program& program) const {
  const std::vector<Port>& used = ports_of(pass);
  Routine routine{.name = fmt::format("{}.{}", name, kPassNames[static_cast<int>(pass)]),
                  .ops = ops[static_cast<int>(pass)]};
  for (const Port port : used) {
    routine.parameters.push_back(program.add_buffer(
        {.name = std::string(kPortNames[static_cast<int>(port.kind)]), .lifetime = Lifetime::kArgument}));
  }
  std::vector<BufferId> buffers(variables.size(), kNone);
  const auto buffer_of = [&](const Variable& variable) {
    if (!variable.port)
      return program.add_buffer({variable.name, variable.bytes, BufferKind::kActivation, Lifetime::kLocal});
    const BufferId parameter = routine.parameters[std::find(used.begin(), used.end(), *variable.port) - used.begin()];
    program.buffers[parameter].bytes = std::max(program.buffers[parameter].bytes, variable.offset + variable.bytes);
    return parameter;
  };
  for (Op& op : routine.ops) {
    for_each_address(op, [&](Address& address) {
      const Variable& variable = variables[address.buffer];
      if (buffers[address.buffer] == kNone) buffers[address.buffer] = buffer_of(variable);
      const ShiftId shift = address.shift == kNone ? kNone : program.add_shift(shifts[address.shift]);
      address = {buffers[address.buffer], shift, address.offset + variable.offset};
    });
    if (auto* kernel = std::get_if<Kernel>(&op.action)) {
      for (Index& integer : kernel->integers) {
        if (integer.shift != kNone) integer.shift = program.add_shift(shifts[integer.shift]);
      }
    }
  }
  program.routines.push_back(std::move(routine));
  return static_cast<RoutineId>(program.routines.size()) - 1;
}

}  // namespace meshwright::nn
