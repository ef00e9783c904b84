#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/base/field.h"
#include "model/mesh/layout.h"

namespace meshwright {

enum class Strategy : std::uint8_t { kAuto, kDirect, kCollectives, kPaddle };

struct TensorMove {
  std::string name;
  Shape shape;
  DType dtype = DType::kFloat32;
  DType dst_dtype = DType::kFloat32;
  Layout src;
  Layout dst;
};

struct ReshardJob {
  std::vector<TensorMove> tensors;
  Strategy strategy = Strategy::kAuto;
  std::optional<std::int64_t> max_scratch;
  std::string weights;  // a file or folder of real values, or empty
};

std::string_view name_of(Strategy strategy);

/// Reads and checks a reshard job.
ReshardJob read_reshard_job(const Field& job);

}  // namespace meshwright
