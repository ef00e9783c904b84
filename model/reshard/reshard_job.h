#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/reshard/arrangement.h"

namespace meshwright {

enum class Strategy : std::uint8_t { kAuto, kDirect, kCollectives, kPaddle };

struct ReshardJob {
  std::vector<Tensor> tensors;
  /// The tensors of the weights or the model that do not move.
  std::vector<std::string> unused;
  /// Why the plan can only be timed, or empty.
  std::string timed_only;
  /// Their series have the same members.
  Arrangement src;
  Arrangement dst;
  Strategy strategy = Strategy::kAuto;
  std::optional<std::int64_t> max_scratch;
};

/// In the order of Strategy.
const std::vector<std::string>& strategy_names();
inline const std::string& name_of(Strategy strategy) { return strategy_names()[static_cast<int>(strategy)]; }

}  // namespace meshwright
