#include "model/plan/series.h"

#include <algorithm>
#include <map>
#include <set>

#include "model/plan/addresses.h"

namespace meshwright {
namespace {

std::string member_name(std::string pattern, const std::string& name) {
  const std::size_t star = pattern.find('*');
  return star == std::string::npos ? pattern : pattern.replace(star, 1, name);
}

void spell_out(const Plan& plan, Program& program) {
  const std::vector<Buffer> stated = program.buffers;
  // The first member keeps the buffer's number, and the others follow on from this one.
  std::vector<BufferId> second(stated.size(), kNone);
  for (std::size_t id = 0; id < stated.size(); ++id) {
    if (stated[id].series == kNone) continue;
    second[id] = static_cast<BufferId>(program.buffers.size());
    const std::vector<std::string>& names = plan.series[stated[id].series].names;
    for (std::size_t member = 0; member < names.size(); ++member) {
      Buffer& buffer = member == 0 ? program.buffers[id] : program.buffers.emplace_back(stated[id]);
      buffer.name = member_name(buffer.name, names[member]);
      buffer.bytes /= std::ssize(names);
      buffer.series = kNone;
    }
  }
  for (std::size_t index = 0, count = program.bindings.size(); index < count; ++index) {
    const BufferId id = program.bindings[index].at.buffer;
    for (std::int32_t member = 1; member < members_of(plan, stated[id]); ++member) {
      Binding binding = program.bindings[index];
      binding.tensor += plan.series[stated[id].series].tensor_steps[member];
      binding.at.buffer = second[id] + member - 1;
      program.bindings.push_back(std::move(binding));
    }
  }
  const auto redirect = [&](Address& address) {
    const std::int64_t slab = program.buffers[address.buffer].bytes;
    if (second[address.buffer] == kNone || slab == 0) return;
    const std::int64_t member = std::min(address.offset / slab, members_of(plan, stated[address.buffer]) - 1);
    if (member > 0)
      address = {second[address.buffer] + static_cast<BufferId>(member) - 1, address.shift,
                 address.offset - member * slab};
  };
  for (Routine& routine : program.routines) {
    for (Op& op : routine.ops) for_each_address(op, redirect);
  }
  for (std::vector<Op>& section : program.sections) {
    for (Op& op : section) for_each_address(op, redirect);
  }
}

}  // namespace

Plan spell_out_series(const Plan& plan) {
  Plan spelled = plan;
  std::map<std::string_view, std::set<std::int32_t>> series_of_name;
  for (const Program& program : plan.programs) {
    for (const Buffer& buffer : program.buffers) {
      if (buffer.series != kNone) series_of_name[buffer.name].insert(buffer.series);
    }
  }
  for (const BufferArray& array : plan.arrays) {
    for (const std::int32_t series : series_of_name[array.buffer]) {
      for (const std::string& name : plan.series[series].names)
        spelled.arrays.push_back({member_name(array.buffer, name), array.inner_shape});
    }
  }
  for (Program& program : spelled.programs) spell_out(plan, program);
  spelled.series.clear();
  return spelled;
}

}  // namespace meshwright
