#include "model/nn/read_options.h"

#include <algorithm>

#include "model/base/limits.h"
#include "model/base/text.h"

namespace meshwright {
namespace {

constexpr std::int64_t kMostBlocks = 1 << 20;
const std::vector<std::string> kParts = {"core_attn", "layernorm", "moe_act",        "mla_up_proj",
                                         "mlp",       "moe",       "shared_experts", "expert_fc1"};
const std::vector<std::string> kOffloadedParts = {"core_attn", "layernorm", "moe_act", "expert_fc1"};
const std::vector<std::string> kRecomputeKinds = {"none", "selective", "full", "per_op", "modules"};
const std::vector<std::string> kContextComms = {"ring", "all_gather", "all_to_all"};
const std::vector<std::string> kLosses = {"plain", "fused", "chunked"};
const std::vector<std::string> kDispatchers = {"alltoall", "deepep", "hybridep"};
const std::vector<std::string> kRoutings = {"balanced", "dropless", "drop", "drop_and_pad"};
const std::vector<std::string> kExpertKernels = {"sequential", "grouped", "fused"};

template <typename Enum>
Enum choice_or(const Field& field, const std::vector<std::string>& names, Enum fallback) {
  return field ? static_cast<Enum>(field.choice(names)) : fallback;
}

std::vector<std::string> all_but_last(const std::vector<std::string>& names) {
  return {names.begin(), names.end() - 1};
}

BlockParts read_parts(const Field& field, const std::vector<std::string>& allowed) {
  BlockParts parts;
  for (const Field& item : field.items())
    parts.add(static_cast<BlockPart>(std::ranges::find(kParts, allowed[item.choice(allowed)]) - kParts.begin()));
  return parts;
}

Value names_of(BlockParts parts) {
  Value names = Value::list();
  for (std::size_t part = 0; part < kParts.size(); ++part) {
    if (parts.has(static_cast<BlockPart>(part))) names.push(kParts[part]);
  }
  return names;
}

void require_layers_or_modules(const Field& field) {
  field.allow_only({"layers", "modules"});
  if (field["layers"] && field["modules"]) field.fail("takes layers or modules, not both");
}

}  // namespace

std::string_view name_of(BlockPart part) { return kParts[static_cast<int>(part)]; }
std::string_view name_of(Recompute::Kind kind) { return kRecomputeKinds[static_cast<int>(kind)]; }
std::string_view name_of(ContextComm comm) { return kContextComms[static_cast<int>(comm)]; }
std::string_view name_of(LossKind loss) { return kLosses[static_cast<int>(loss)]; }
std::string_view name_of(MoeOptions::Dispatcher dispatcher) { return kDispatchers[static_cast<int>(dispatcher)]; }
std::string_view name_of(MoeOptions::Routing routing) { return kRoutings[static_cast<int>(routing)]; }
std::string_view name_of(MoeOptions::Kernels kernels) { return kExpertKernels[static_cast<int>(kernels)]; }

bool is_flag(const Field& field) {
  const std::string word = lower(field.value().text());
  return field.value().type() == Value::Type::kBool || word == "yes" || word == "no" || word == "on" || word == "off";
}

Recompute read_recompute(const Field& field) {
  if (!field) return {};
  if (is_flag(field)) return {field.flag() ? Recompute::Kind::kFull : Recompute::Kind::kNone};
  if (!field.value().is_map()) return {static_cast<Recompute::Kind>(field.choice(all_but_last(kRecomputeKinds)))};
  require_layers_or_modules(field);
  if (!field["modules"])
    return {Recompute::Kind::kFull, static_cast<std::int32_t>(field["layers"].integer(0, kMostBlocks))};
  const BlockParts modules = read_parts(field["modules"], all_but_last(kParts));
  return {modules ? Recompute::Kind::kModules : Recompute::Kind::kNone, std::nullopt, modules};
}

ActivationOffload read_activation_offload(const Field& field) {
  if (!field) return {};
  if (is_flag(field)) return {field.flag() ? static_cast<std::int32_t>(kMostBlocks) : 0};
  require_layers_or_modules(field);
  if (field["modules"]) return {0, read_parts(field["modules"], kOffloadedParts)};
  return {static_cast<std::int32_t>(field["layers"].integer(0, kMostBlocks))};
}

ContextComm read_context_comm(const Field& field) { return choice_or(field, kContextComms, ContextComm::kRing); }

LossKind read_loss(const Field& field) { return choice_or(field, kLosses, LossKind::kPlain); }

MoeOptions read_moe(const Field& field, MoeOptions::Dispatcher usual) {
  field.allow_only({"dispatcher", "routing", "kernels", "imbalance", "capacity", "aux_loss", "overlap"});
  MoeOptions moe;
  moe.dispatcher = choice_or(field["dispatcher"], kDispatchers, usual);
  moe.routing = choice_or(field["routing"], kRoutings, moe.routing);
  moe.kernels = choice_or(field["kernels"], kExpertKernels, moe.kernels);
  if (const Field imbalance = field["imbalance"]) {
    moe.imbalance = imbalance.number(1, limits::kRanks);
    if (moe.imbalance > 1 && moe.routing != MoeOptions::Routing::kDropless)
      imbalance.fail("only dropless routing has an imbalance, and moe.routing is {}", name_of(moe.routing));
  }
  if (const Field capacity = field["capacity"])
    moe.capacity = capacity.number(moe.drops() ? 0.01 : moe.imbalance, limits::kRanks);
  if (field["aux_loss"]) moe.aux_loss = field["aux_loss"].number(0, 1e6);
  moe.overlap = field["overlap"].flag_or(moe.overlap);
  return moe;
}

Value to_value(const Recompute& recompute) {
  if (recompute.modules) return Value::map({{"modules", names_of(recompute.modules)}});
  return recompute.layers ? Value::map({{"layers", *recompute.layers}}) : Value(name_of(recompute.kind));
}

Value to_value(const ActivationOffload& offload) {
  return offload.modules ? Value::map({{"modules", names_of(offload.modules)}})
                         : Value::map({{"layers", offload.layers}});
}

Value to_value(const MoeOptions& moe) {
  Value keys = Value::map({{"dispatcher", name_of(moe.dispatcher)},
                           {"routing", name_of(moe.routing)},
                           {"kernels", name_of(moe.kernels)},
                           {"overlap", moe.overlap}});
  if (moe.routing == MoeOptions::Routing::kDropless) keys.set("imbalance", moe.imbalance);
  if (moe.capacity) keys.set("capacity", *moe.capacity);
  if (moe.aux_loss > 0) keys.set("aux_loss", moe.aux_loss);
  return keys;
}

}  // namespace meshwright
