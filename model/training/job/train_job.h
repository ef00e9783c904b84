#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/base/field.h"
#include "model/nn/network.h"
#include "model/nn/options.h"
#include "model/training/job/framework.h"

namespace meshwright {

struct Batch {
  std::int64_t global = 1;
  std::int64_t micro = 1;
  std::int64_t seq = 1;
  /// The mean length of the documents that are packed into a sequence; 0 if it is one document.
  std::int64_t documents = 0;
};

/// Parameters on the host take the optimiser with them.
enum class Offload : std::uint8_t { kNone, kOptimizer, kParameters };

struct Parallelism {
  std::int32_t dp = 1, tp = 1, pp = 1, cp = 1, ep = 1;
  /// Ranks that cut each expert; 0 for the default, which is tp without expert parallelism and 1 with it.
  std::int32_t etp = 0;
  std::int32_t zero = 0;
  /// Hybrid sharding: state is cut over this many of the dp x cp ranks, and repeated over the rest. 0 for all.
  std::int32_t shard = 0;
  bool sequence_parallel = false;
  Offload offload = Offload::kNone;
  /// All four axes, innermost first.
  std::vector<Axis> order;
  ContextComm cp_comm = ContextComm::kRing;
  ActivationOffload offload_activations;

  std::int64_t stage_ranks() const { return std::int64_t{dp} * tp * cp; }
  std::int64_t ranks() const { return stage_ranks() * pp; }
  std::int32_t expert_tp() const { return etp > 0 ? etp : ep > 1 ? 1 : tp; }
};

/// What replays from CUDA graphs, and so costs the host one launch.
struct CudaGraphs {
  /// Parts of each block, as Megatron's scopes name them. The last two end before tokens are dispatched.
  bool attention = false, mlp = false, moe_router = false, moe_preprocess = false;
  bool layers = false;  // whole blocks
  bool full = false;    // all of a step's forward and backward passes

  bool any() const { return attention || mlp || moe_router || moe_preprocess || layers || full; }
  bool operator==(const CudaGraphs&) const = default;
};
/// As the key `cuda_graphs` spells it.
Value describe(const CudaGraphs& graphs);

struct Lora {
  std::int64_t rank = 8;
  double alpha = 8;
  /// The adapter's scale is alpha over the root of the rank.
  bool rank_stabilized = false;
  /// QLoRA.
  bool four_bit_base = false;
  /// Modules, by the ends of their names; "all-linear" is every linear layer of the blocks.
  std::vector<std::string> targets;
  /// The folder of a PEFT adapter to go on from, or empty.
  std::string adapter;
  /// What PEFT calls adapter_config.json.
  Value config;

  double scale() const;
  bool adapts(const Layer& layer, const Parameter& parameter) const;
};

struct Optimizer {
  /// Muon takes the blocks' matrices, and leaves the rest to AdamW.
  enum class Kind : std::uint8_t { kAdamW, kMuon };

  double lr = 3e-4, beta1 = 0.9, beta2 = 0.95, epsilon = 1e-8, weight_decay = 0.1;
  /// The most that the gradient's global norm may be; 0 for no clipping.
  double clip = 0;
  double loss_scale = 1;
  /// Clean steps after which the loss scale doubles; 0 keeps it fixed.
  std::int64_t loss_scale_interval = 0;
  Kind kind = Kind::kAdamW;
  DType moments = DType::kFloat32;
};

/// What a real run starts from. Whatever has no file comes from the run's seed.
struct TrainData {
  std::string weights;
  std::string tokens;
  /// A folder that a run saved: weights or adapter, and optimiser state.
  std::string resume;
  std::optional<std::int64_t> steps;
  /// The index of the first batch of tokens: by default 0, or where the resumed run stopped.
  std::int64_t first_step = 0;
};

struct Budget {
  double tokens = 0;
  double gpu_hour_price = 0;
  /// The mean time between one GPU's failures, or 0 if nothing fails; and from a failure until the job loads again.
  double gpu_mtbf_s = 0;
  double restart_s = 0;
};

/// A `kind: train` job. It is cheap to copy, so that a search can change a few members and plan again.
struct TrainJob {
  /// With the multi-token prediction layers that it trains, of which there are `mtp`.
  std::shared_ptr<const Network> network;
  std::int32_t mtp = 0;
  Framework framework;
  Batch batch;
  Parallelism parallel;
  bool has_gpus = false;  // the job gives the world size
  /// The keys schedule, chunks, max_activations, split_spec and global_spec, which model/pipeline reads.
  Value pipeline;
  Recompute recompute;
  MoeOptions moe;
  LossKind loss = LossKind::kPlain;
  bool flash_attention = true;
  bool fp8_attention = false;  // fused too
  Precision precision = Precision::kBf16;
  bool compile = false;  // torch.compile
  CudaGraphs cuda_graphs;
  std::optional<Lora> lora;
  Optimizer optimizer;
  TrainData data;
  Budget budget;
  /// The job is meant for real arithmetic, so behaviour of the framework that the real kernels lack give way.
  bool wants_arithmetic = false;
  /// Off, the plan names no tensors: it simulates the same and comes sooner, but cannot run.
  bool bind_tensors = true;

  std::int64_t microbatches() const { return batch.global / (batch.micro * parallel.dp); }
  bool quantized() const { return precision >= Precision::kFp8; }
  /// Of weights and activations. fp8 is for the blocks' matmuls alone.
  DType dtype() const;
};

/// Reads every key, but leaves the layout as a whole unchecked. `gpus` settles dp where that is left out.
TrainJob read_train_job(const Field& job, bool for_execution = false);

/// Why a layout cannot work, with the nearest values that would.
struct LayoutFault {
  std::string key;  // dotted
  std::string cause;
};
/// The pipeline's schedule and split are not covered: planning throws InputError for those.
std::optional<LayoutFault> find_layout_fault(const TrainJob& job);
/// Its key alone, which is quick enough to ask of every layout in a search.
std::optional<std::string> faulty_key(const TrainJob& job);

/// The job's batch, parallel, pipeline and recompute keys, as a user would write them.
Value layout_keys(const TrainJob& job);

}  // namespace meshwright
