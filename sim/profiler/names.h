#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "sim/timeline/timeline.h"

/// What the names in a PyTorch profiler trace stand for.
namespace meshwright::profiler {

Category category_of_kernel(std::string_view name);
/// For a trace without kernels, in which operators such as aten::mm are the work.
Category category_of_operator(std::string_view name);

/// From "nccl:_all_gather_base", "allreduce", "ncclDevKernel_SendRecv" and the like.
std::optional<CollectiveOp> collective_named(std::string_view name);
/// From "BFloat16", "c10::Half", "long int" and the like; 0 if unknown.
int element_bytes(std::string_view type);
/// "tp" for TENSOR_MODEL_PARALLEL_GROUP or mesh_tp, and so on; any other description as it is.
std::string group_name(std::string_view description);

enum class HostRole : std::uint8_t {
  kOther,
  kOperator,
  kStep,
  kOptimizer,
  kDataLoader,
  kLaunchesCollective,
  kRunsCollective,  // on the CPU
};
HostRole role_of_host_event(std::string_view name);

}  // namespace meshwright::profiler
