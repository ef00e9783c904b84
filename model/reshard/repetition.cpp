#include "model/reshard/repetition.h"

#include <algorithm>
#include <map>
#include <utility>

#include "model/plan/addresses.h"
#include "model/plan/series.h"

namespace meshwright {

void repeat_for_members(Plan& plan, Interval members, const std::function<void()>& emit) {
  std::vector<std::vector<Op>> earlier;
  for (Program& program : plan.programs) earlier.push_back(std::exchange(program.ops(), {}));
  emit();
  for (std::size_t index = 0; index < earlier.size(); ++index) {
    Program& program = plan.programs[index];
    Routine routine{"layer", {}, std::exchange(program.ops(), std::move(earlier[index]))};
    std::map<BufferId, BufferId> parameter_of;
    std::vector<std::pair<BufferId, std::int64_t>> slabs;  // by parameter
    for (Op& op : routine.ops) {
      for_each_address(op, [&](Address& address) {
        Buffer& buffer = program.buffers[address.buffer];
        if (buffer.series == kNone) {
          buffer.lifetime = Lifetime::kLocal;
          return;
        }
        const auto [entry, fresh] = parameter_of.try_emplace(address.buffer);
        if (fresh) {
          slabs.emplace_back(address.buffer, buffer.bytes / members_of(plan, buffer));
          entry->second = program.add_buffer({buffer.name, slabs.back().second, buffer.kind, Lifetime::kArgument});
          routine.parameters.push_back(entry->second);
        }
        address.buffer = entry->second;
      });
    }
    for (std::int64_t member = members.start; member < members.end() && !routine.ops.empty(); ++member) {
      Call call{static_cast<RoutineId>(program.routines.size())};
      for (const auto& [buffer, bytes] : slabs) call.arguments.push_back({buffer, kNone, member * bytes});
      program.ops().push_back({std::move(call)});
    }
    // An idle rank has it too, so that a routine has one number on all ranks.
    program.routines.push_back(std::move(routine));
  }
}

double seconds_by_routine(Plan& plan, const CostModel& cost) {
  const auto routines = static_cast<RoutineId>(plan.programs.front().routines.size());
  if (routines == 0) return cost.step_seconds(plan);
  std::vector<std::vector<Op>> steps;
  for (Program& program : plan.programs) steps.push_back(std::exchange(program.ops(), {}));
  double seconds = 0;
  for (RoutineId routine = kNone; routine < routines; ++routine) {
    std::int64_t times = 1;
    for (std::size_t index = 0; index < steps.size(); ++index) {
      std::vector<Op>& ops = plan.programs[index].ops();
      ops.clear();
      std::copy_if(steps[index].begin(), steps[index].end(), std::back_inserter(ops), [&](const Op& op) {
        const auto* call = std::get_if<Call>(&op.action);
        return (call != nullptr ? call->routine : kNone) == routine;
      });
      if (routine == kNone || ops.empty()) continue;
      times = std::ssize(ops);
      ops.resize(1);
    }
    seconds += static_cast<double>(times) * cost.step_seconds(plan);
  }
  for (std::size_t index = 0; index < steps.size(); ++index) plan.programs[index].ops() = std::move(steps[index]);
  return seconds;
}

}  // namespace meshwright
