#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "model/base/field.h"
#include "model/mesh/dtype.h"
#include "model/nn/behaviour.h"
#include "model/plan/plan.h"

namespace meshwright {

struct FrameworkRates;

enum class Axis : std::uint8_t { kTensor, kContext, kData, kPipeline };
/// Reads axis names, innermost first. Those left out follow in the order of `rest`.
std::vector<Axis> read_axis_order(const Field& field, const std::vector<Axis>& rest);
std::string_view name_of(Axis axis);

/// What one training framework does differently from another. The keys of data/frameworks/*.yaml have the same
/// names, and docs/training.md explains each.
struct Framework : nn::LayerBehaviour {
  std::string name;
  /// The software's month, as read_month counts them; 0 for the newest.
  std::int32_t release = 0;
  std::shared_ptr<const FrameworkRates> rates;  // never null in a profile that was read
  /// What it can run, for search. The planner takes any layout.
  Value supports;
  /// Whose policy shards the model's state and emits data parallelism's ops: a folder of model/frameworks.
  std::string behaviour = "meshwright";

  std::vector<Axis> order = {Axis::kTensor, Axis::kContext, Axis::kData, Axis::kPipeline};
  std::string split = "balanced";

  /// Else gradients are summed and reduced in the job's precision.
  bool fp32_gradients = true;
  /// Those written gradients all stay until the end of the backward pass.
  bool holds_gradients = false;
  /// It measures the gradient's norm even where nothing is clipped or scaled.
  bool gradient_norm = false;
  /// Quantised weights stay from one microbatch to the next, beside any 16-bit ones.
  bool caches_quantized_weights = false;

  std::int64_t bucket_bytes = std::int64_t{128} << 20;
  bool overlap_reduce = true;
  bool overlap_gather = true;
  /// Stage 1 all-reduces whole gradients after the last backward pass, where a reduce-scatter would do.
  bool zero1_all_reduce = false;
  /// Stages 0 and 1 keep a second flat copy of the parameters, in the job's precision, to communicate through.
  bool staging_copy = false;
  /// Layers that stage 3 gathers ahead.
  std::int64_t prefetch = 1;
  /// Stage 3 keeps weights that it needs again before it has gone through this many parameters.
  std::int64_t reuse_distance = 0;
  /// DeepSpeed's stage 3 gathers this many more parameters at each module's call, until the second number are whole.
  std::int64_t prefetch_parameters = 0;
  std::int64_t live_parameters = 0;
  /// Its tensors of at most this many elements stay whole, and so do those of Paddle's.
  std::int64_t persistent_elements = 0;

  /// The backward pass's tensor-parallel collectives overlap even without `overlap_tensor`, which then turns on only
  /// `tensor_pipelining`.
  bool async_input_gradient = false;
  /// Else schedules with one stage a rank and a whole backward pass block on their transfers. Others never do.
  bool overlap_pipeline = true;
  /// Without sequence parallelism, tensor-parallel ranks each send a slice to the next stage, which gathers them.
  bool scatter_pipeline = false;
  /// A token crosses the network once to each node that has any of its experts, as with DeepEP.
  bool dispatch_by_node = false;

  /// Memory traffic of the optimiser, over that of one fused kernel.
  double optimizer_traffic = 1;

  /// Fused attention's time over that of the GPU's best kernels. The first holds from Hopper on, whose tensor cores a
  /// kernel written for Ampere leaves partly idle. The second holds for models without rotary embeddings.
  double portable_attention_slowdown = 1;
  double biased_attention_slowdown = 1;
  /// The slowest GPU sets the pace: kernels take this share longer for each doubling of the ranks.
  double straggling = 0;

  /// Host time to issue a block's forward and backward passes. The device works meanwhile, so a stage's pass takes the
  /// longer of the two times. Tensor parallelism adds the second; in a pipeline over several nodes, each of its ranks
  /// adds the third.
  double block_issue_s = 0;
  double tensor_issue_s = 0;
  double pipelined_tensor_issue_s = 0;
  /// Time in which the device waits for the framework.
  double microbatch_overhead_s = 0;
  double step_overhead_s = 0;
  /// What a tensor-parallel collective that crosses the network takes beyond its time in a benchmark: once, and for
  /// each gigabyte.
  double tensor_network_latency_s = 0;
  double tensor_network_delay_s = 0;
  /// Data-parallel collectives take this many times as long on the network as in a benchmark.
  double data_network_slowdown = 1;
  RuntimeProfile runtime;

  /// One of exact, caching and expandable: the last two are PyTorch's allocator, without and with expandable segments.
  std::string allocator = "exact";
  /// The share that is reserved on top of what that allocator takes.
  double fragmentation = 0;
  /// What it also reserves under tensor parallelism, for each element of a whole hidden state: it cannot reuse a
  /// collective's buffers while the host is ahead of the device. It gives them back when memory runs short.
  double cached_collective_bytes = 0;
  /// Device memory outside the allocator: the CUDA context and libraries, and NCCL's for each communicator.
  std::int64_t context_bytes = 0;
  std::int64_t communicator_bytes = 0;
};

/// The values of Framework::behaviour. model/frameworks defines it.
std::vector<std::string> behaviour_names();

/// Reads a preset's name, a file, or {preset, ...overrides}. An absent key gives the `fallback` preset.
Framework read_framework(const Field& field, std::string_view fallback);

}  // namespace meshwright
