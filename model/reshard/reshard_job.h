#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "model/base/field.h"
#include "model/reshard/arrangement.h"

namespace meshwright {

struct PlanContext;

enum class Strategy : std::uint8_t { kAuto, kDirect, kCollectives, kPaddle };

struct ReshardJob {
  std::vector<Tensor> tensors;
  /// The tensors of the weights or the model that do not move.
  std::vector<std::string> unused;
  Arrangement src;
  Arrangement dst;
  Strategy strategy = Strategy::kAuto;
  std::optional<std::int64_t> max_scratch;
};

std::string_view name_of(Strategy strategy);

/// Reads and checks a reshard job. The context is for arrange_model.
ReshardJob read_reshard_job(const Field& job, const PlanContext* context = nullptr);

}  // namespace meshwright
