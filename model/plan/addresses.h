#pragma once

#include <concepts>
#include <type_traits>

#include "model/plan/op.h"

namespace meshwright {

/// Calls visit(address) on every address that the op names, a call's arguments included. `OpType` is Op or const Op.
template <typename OpType, typename Visit>
  requires std::same_as<std::remove_const_t<OpType>, Op>
void for_each_address(OpType& op, Visit&& visit) {
  const auto named = [&](auto& address) {
    if (address.buffer != kNone) visit(address);
  };
  if (op.condition) named(*op.condition);
  if (auto* copy = std::get_if<Copy>(&op.action)) {
    for (auto& move : copy->moves) {
      named(move.from);
      named(move.to);
    }
  } else if (auto* collective = std::get_if<Collective>(&op.action)) {
    named(collective->from);
    named(collective->to);
    if (collective->ragged) {
      named(collective->ragged->sent);
      named(collective->ragged->received);
    }
  } else if (auto* exchange = std::get_if<Exchange>(&op.action)) {
    for (auto& transfer : exchange->sends) named(transfer.at);
    for (auto& transfer : exchange->receives) named(transfer.at);
  } else if (auto* kernel = std::get_if<Kernel>(&op.action)) {
    for (auto& operand : kernel->operands) named(operand.at);
  } else if (auto* access = std::get_if<FileAccess>(&op.action)) {
    for (auto& range : access->ranges) named(range.at);
  } else if (auto* call = std::get_if<Call>(&op.action)) {
    for (auto& argument : call->arguments) named(argument);
  }
}

/// Calls visit(buffer) on every buffer that the op keeps alive, perhaps more than once.
template <typename Visit>
void for_each_buffer(const Op& op, Visit&& visit) {
  for_each_address(op, [&](const Address& address) { visit(address.buffer); });
  if (const auto* mark = std::get_if<Mark>(&op.action)) {
    for (const BufferId buffer : mark->keeps) visit(buffer);
  }
}

}  // namespace meshwright
