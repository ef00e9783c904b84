#include "model/training/offload.h"

#include <algorithm>
#include <utility>

namespace meshwright::training {
namespace {

constexpr int kArena = static_cast<int>(Port::Kind::kOffloaded);

}  // namespace

bool OffloadHooks::takes_part(std::size_t visit) const {
  const std::vector<Port>& ports = rank_.state.code[visits_[visit].layer]->ports_of(visits_[visit].pass);
  return std::ranges::find(ports, Port{Port::Kind::kOffloaded}) != ports.end();
}

OpIndex OffloadHooks::copy(std::int32_t layer, bool to_host, OpIndex after) {
  const Place& place = rank_.activations.arenas[layer][kArena];
  const Address host = pass_.address_of(place.slot) + place.offset, device = on_device(layer);
  const std::int64_t bytes = rank_.state.code[layer]->arena_bytes[kArena];
  return list_.add({plain_copy(to_host ? device : host, to_host ? host : device, bytes, DType::kUInt8, DType::kUInt8),
                    kOffloadStream,
                    {after},
                    {layer}});
}

OffloadHooks::Staged& OffloadHooks::stage(std::int32_t layer) {
  const auto [entry, fresh] = staged_.try_emplace(layer);
  if (!fresh) return entry->second;
  entry->second.at =
      list_.temporary("offloaded", rank_.state.code[layer]->arena_bytes[kArena], BufferKind::kActivation);
  if (pass_.phase != Phase::kForward) entry->second.copy = copy(layer, false, list_.last_compute());
  return entry->second;
}

void OffloadHooks::before(std::size_t visit) {
  if (takes_part(visit)) visits_[visit].waits.push_back(stage(visits_[visit].layer).copy);
  if (pass_.phase == Phase::kForward) return;
  std::size_t next = visit;
  while (next < visits_.size() && visits_[next].layer == visits_[visit].layer) ++next;
  if (next < visits_.size() && takes_part(next)) stage(visits_[next].layer);
}

void OffloadHooks::after(std::size_t visit, OpIndex done) {
  if (pass_.phase != Phase::kForward) return;
  end();
  if (takes_part(visit)) leaving_ = {on_device(visits_[visit].layer), copy(visits_[visit].layer, true, done)};
}

void OffloadHooks::end() {
  if (const Staged left = std::exchange(leaving_, {}); left.copy != kNone) list_.join({left.copy}, {left.at.buffer});
}

}  // namespace meshwright::training
