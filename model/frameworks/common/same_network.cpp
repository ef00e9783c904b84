#include "model/frameworks/common/same_network.h"

#include <map>
#include <typeinfo>

#include "model/nn/modules/attention.h"
#include "model/nn/modules/block.h"
#include "model/nn/modules/head.h"
#include "model/nn/modules/moe.h"

namespace meshwright::exchange {
namespace {

/// What sets a module apart from others of its type that have as many parameters.
std::string traits_of(const nn::Module& module) {
  if (const auto* core = dynamic_cast<const nn::AttentionCore*>(&module)) {
    return fmt::format("{} {} {} {} {} {} {}", core->heads, core->key_value_heads, core->head_dim, core->value_dim,
                       core->mask.window, core->mask.chunk, core->mask.top_keys);
  }
  if (const auto* attention = dynamic_cast<const nn::Attention*>(&module))
    return fmt::format("{} {}", attention->config.rotary, attention->config.gated);
  if (const auto* experts = dynamic_cast<const nn::Moe*>(&module)) {
    const nn::Routing& routing = experts->config.routing;
    return fmt::format("{} {} {} {} {} {} {}", routing.experts, routing.per_token, routing.sigmoid, routing.normalize,
                       routing.groups, routing.groups_per_token, experts->config.correction_bias.has_value());
  }
  if (const auto* activation = dynamic_cast<const nn::Activation*>(&module))
    return fmt::format("{} {}", activation->gated, activation->is_swiglu());
  if (const auto* norm = dynamic_cast<const nn::Norm*>(&module))
    return fmt::format("{} {}", norm->width, norm->style.centred);
  if (const auto* block = dynamic_cast<const nn::Block*>(&module))
    return fmt::format("{} {}", block->parallel, block->mixer.before.has_value());
  if (const auto* head = dynamic_cast<const nn::LanguageHead*>(&module)) return fmt::format("{}", head->soft_capped);
  return "";
}

std::vector<std::string> outline_of(const Network& network) {
  std::map<const LayerBody*, std::string> known;
  std::vector<std::string> outline;
  for (const Layer& layer : network.layers) {
    if (layer.name.starts_with("mtp.")) continue;  // the job adds those
    const auto [entry, fresh] = known.try_emplace(layer.body.get(), std::to_string(layer.parameter_count()));
    for (const nn::Module* module : layer.body->parts.modules) {
      if (fresh && dynamic_cast<const nn::Linear*>(module) == nullptr)
        entry->second += fmt::format(", {} {}", typeid(*module).name(), traits_of(*module));
    }
    outline.push_back(entry->second);
  }
  return outline;
}

}  // namespace

bool same_network(const Network& a, const Network& b) { return outline_of(a) == outline_of(b); }

}  // namespace meshwright::exchange
