#include "exec/runtime/rank/services.h"

#include <filesystem>

#include "exec/runtime/checkpoint/audit.h"
#include "exec/runtime/checkpoint/digests.h"
#include "exec/runtime/checkpoint/discovery.h"
#include "exec/runtime/checkpoint/save.h"
#include "model/base/error.h"
#include "model/checkpoint/formats/safetensors.h"
#include "model/plan/arrays.h"

namespace meshwright {

Service find_service(const std::string& name) {
  static const std::map<std::string, Service> kServices = {
      {"check", check_outputs},

      {"dump", dump_outputs},
      {"sample", sample_outputs},

      {"list_checkpoint", list_checkpoint_files},
      {"read_checkpoint", read_checkpoint_files},
      {"survey_checkpoint", survey_checkpoint_files},
      {"use_own_paths", use_own_paths},
      {"audit_sources", audit_sources},
      {"check_digests", check_digests},
      {"check_save", check_save},
      {"save", save_outputs},
  };
  const auto found = kServices.find(name);
  if (found == kServices.end()) throw RunError("ranks have no service named {}", name);
  return found->second;
}

std::vector<BoundRegion> ServiceCall::outputs() const {
  return bound_regions(*plan, program->membership, program->rank, {Binding::Role::kOutput, Binding::Role::kState});
}

Value dump_outputs(const ServiceCall& call) {
  std::deque<std::vector<std::byte>> copies;
  std::vector<TensorInMemory> tensors;
  std::map<std::string, int> seen;
  for (const BoundRegion& output : call.outputs()) {
    const Binding& binding = *output.binding;
    const std::int64_t size = size_of(binding.dtype);
    if (const auto array = array_holding(*call.plan, call.plan->program_of(call.peers.rank()), binding)) {
      if (seen[array->name]++ > 0) continue;
      std::vector<std::byte>& whole = copies.emplace_back(elements(array->shape) * size);
      call.memory->read({.buffer = binding.at.buffer}, std::ssize(whole), whole.data());
      tensors.push_back({array->name, binding.dtype, array->shape, whole.data()});
      continue;
    }
    std::vector<std::byte>& copy = copies.emplace_back(output.held.size * size);
    call.memory->read(binding.at + output.held.start * size, std::ssize(copy), copy.data());
    const int earlier = seen[output.tensor->name]++;
    tensors.push_back({earlier == 0 ? output.tensor->name : fmt::format("{}#{}", output.tensor->name, earlier),
                       binding.dtype, binding.clipped ? Shape{output.held.size} : local_shape(output.region),
                       copy.data()});
  }
  if (tensors.empty()) return {};
  std::error_code ignored;
  std::filesystem::create_directories(call.request.text(), ignored);
  write_safetensors(fmt::format("{}/rank{}.safetensors", call.request.text(), call.peers.rank()), std::move(tensors));
  return {};
}

}  // namespace meshwright
