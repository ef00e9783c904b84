#pragma once

#include <map>

#include "model/training/state/behaviour.h"

namespace meshwright::training {

/// Takes what layers keep to the host, beside the next layer's forward pass, and brings it back one layer ahead of the
/// backward pass.
class OffloadHooks final : public PassHooks {
 public:
  OffloadHooks(const RankState& rank, const StagePass& pass, std::vector<Visit>& visits, OpList& list)
      : rank_(rank), pass_(pass), visits_(visits), list_(list) {}

  void before(std::size_t visit) override;
  void after(std::size_t visit, OpIndex done) override;
  void end() override;
  /// Where the layer has it during its turn.
  Address on_device(std::int32_t layer) const { return staged_.at(layer).at; }

 private:
  struct Staged {
    Address at;
    OpIndex copy = kNone;
  };

  bool takes_part(std::size_t visit) const;
  Staged& stage(std::int32_t layer);
  OpIndex copy(std::int32_t layer, bool to_host, OpIndex after);

  const RankState& rank_;
  const StagePass& pass_;
  std::vector<Visit>& visits_;
  OpList& list_;
  std::map<std::int32_t, Staged> staged_;  // by layer
  Staged leaving_;
};

}  // namespace meshwright::training
