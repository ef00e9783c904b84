#include "model/frameworks/common/behaviours.h"

#include <algorithm>

namespace meshwright {
namespace {

using training::Behaviour;

const Behaviour& meshwright_behaviour() {
  static const Behaviour plain;
  return plain;
}

struct NamedBehaviour {
  std::string_view name;
  const Behaviour& (*get)();
};
constexpr NamedBehaviour kBehaviours[] = {
    {"meshwright", meshwright_behaviour},           {"megatron", training::megatron_behaviour},
    {"torchtitan", training::torchtitan_behaviour}, {"deepspeed", training::deepspeed_behaviour},
    {"paddle", training::paddle_behaviour},         {"paddle-group-sharded", training::paddle_behaviour}};

}  // namespace

std::vector<std::string> behaviour_names() {
  std::vector<std::string> names;
  for (const NamedBehaviour& behaviour : kBehaviours) names.emplace_back(behaviour.name);
  return names;
}

const Behaviour& training::behaviour_named(std::string_view name) {
  const auto* found = std::ranges::find(kBehaviours, name, &NamedBehaviour::name);
  if (found == std::end(kBehaviours)) throw InputError("framework.behaviour: there is none named '{}'", name);
  return found->get();
}

}  // namespace meshwright
