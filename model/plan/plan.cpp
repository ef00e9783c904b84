#include "model/plan/plan.h"

#include <algorithm>

namespace meshwright {

BufferId Program::add_buffer(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(buffers.size() - 1);
}

ShiftId Program::add_shift(const Shift& shift) {
  const auto id = static_cast<ShiftId>(std::find(shifts.begin(), shifts.end(), shift) - shifts.begin());
  if (id == std::ssize(shifts)) shifts.push_back(shift);
  return id;
}

bool Plan::has_state() const {
  return std::ranges::any_of(programs, [](const Program& program) {
    return std::ranges::count(program.bindings, Binding::Role::kState, &Binding::role) > 0;
  });
}

GroupId Plan::add_group(Group group) {
  groups.push_back(std::move(group));
  return static_cast<GroupId>(groups.size() - 1);
}

NameId Plan::add_name(std::string name) {
  names.push_back(std::move(name));
  return static_cast<NameId>(names.size() - 1);
}

std::string_view name_of(CollectiveKind kind) {
  constexpr std::string_view kNames[] = {"all_reduce", "all_gather", "reduce_scatter",
                                         "all_to_all", "broadcast",  "reduce"};
  return kNames[static_cast<int>(kind)];
}

std::string_view name_of(BufferKind kind) {
  constexpr std::string_view kNames[] = {"input",    "output",    "scratch",   "parameter",
                                         "gradient", "optimizer", "activation"};
  return kNames[static_cast<int>(kind)];
}

std::string_view name_of(Phase phase) {
  constexpr std::string_view kNames[] = {"",          "forward",  "backward", "backward_input", "backward_weight",
                                         "recompute", "optimizer"};
  return kNames[static_cast<int>(phase)];
}

std::string_view name_of(Section section) {
  constexpr std::string_view kNames[] = {"setup", "step", "finish"};
  return kNames[static_cast<int>(section)];
}

std::string_view kind_of(const Op& op) {
  if (const auto* collective = std::get_if<Collective>(&op.action)) return name_of(collective->kind);
  if (const auto* kernel = std::get_if<Kernel>(&op.action)) return kernel->name;
  if (const auto* access = std::get_if<FileAccess>(&op.action)) return access->write ? "write" : "read";
  if (const auto* copy = std::get_if<Copy>(&op.action)) return copy->fill ? "fill" : copy->combine ? "combine" : "copy";
  if (const auto* exchange = std::get_if<Exchange>(&op.action)) {
    return exchange->receives.empty() ? "send" : exchange->sends.empty() ? "receive" : "exchange";
  }
  return std::holds_alternative<Call>(op.action) ? "call" : "mark";
}

}  // namespace meshwright
