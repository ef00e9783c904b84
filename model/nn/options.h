#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

/// The choices of a job that modules see. docs/training.md explains each key.
namespace meshwright {

/// From kFp8 on, the blocks' matmuls are quantised: with a scale a tensor, a block of 128, of 32, or of 16 in 4 bits.
enum class Precision : std::uint8_t { kFp32, kBf16, kFp16, kFp8, kFp8Blockwise, kMxFp8, kNvFp4 };
std::string_view name_of(Precision precision);

/// Parts of a block, under Megatron's names, that can be recomputed or offloaded.
enum class BlockPart : std::uint8_t {
  kCoreAttention,
  kLayerNorm,
  kMoeActivation,
  kMlaUpProjection,
  kMlp,
  kMoe,
  kSharedExperts,
  kExpertFc1,
};

struct BlockParts {
  std::uint16_t bits = 0;

  bool has(BlockPart part) const { return (bits >> static_cast<int>(part) & 1) != 0; }
  void add(BlockPart part) { bits |= 1 << static_cast<int>(part); }
  explicit operator bool() const { return bits != 0; }
  auto operator<=>(const BlockParts&) const = default;
};

/// Activation checkpointing.
struct Recompute {
  enum class Kind : std::uint8_t {
    kNone,
    kSelective,
    kFull,
    kPerOp,  // keeps a block's input, attention's output and every other matmul
    kModules,
  };
  static constexpr int kKinds = 5;

  Kind kind = Kind::kNone;
  /// With kFull, only this many blocks at the start of each stage.
  std::optional<std::int32_t> layers;
  /// With kModules.
  BlockParts modules;

  bool operator==(const Recompute&) const = default;
};

/// What waits in host memory between the forward and the backward pass.
struct ActivationOffload {
  /// All that this many blocks keep, at the start of each stage.
  std::int32_t layers = 0;
  /// The inputs of these, in every block.
  BlockParts modules;

  explicit operator bool() const { return layers > 0 || modules; }
  bool operator==(const ActivationOffload&) const = default;
};

/// How context-parallel ranks reach each other's keys. kAllToAll is Ulysses.
enum class ContextComm : std::uint8_t { kRing, kAllGather, kAllToAll };

enum class LossKind : std::uint8_t {
  kPlain,
  kFused,    // the gradient replaces the logits
  kChunked,  // the head's forward and backward passes run on an eighth of the tokens at a time
};

struct MoeOptions {
  enum class Dispatcher : std::uint8_t {
    kAllToAll,  // a copy of a token for each of its experts
    kDeepEp,    // one for each node, and there one for each rank
    kHybridEp,  // one for each NVLink domain, and there one for each rank
  };
  enum class Routing : std::uint8_t { kBalanced, kDropless, kDrop, kDropAndPad };
  enum class Kernels : std::uint8_t { kSequential, kGrouped, kFused };

  Dispatcher dispatcher = Dispatcher::kAllToAll;
  Routing routing = Routing::kDropless;
  Kernels kernels = Kernels::kGrouped;
  /// Under kDropless, the fullest rank's tokens over the mean.
  double imbalance = 1;
  /// Over the mean: the tokens that an expert keeps where some are dropped, and else those that a rank has room for.
  std::optional<double> capacity;
  /// The weight of the load-balancing loss.
  double aux_loss = 0;
  /// One microbatch's all-to-alls run beside another's kernels.
  bool overlap = false;

  bool drops() const { return routing == Routing::kDrop || routing == Routing::kDropAndPad; }
  bool operator==(const MoeOptions&) const = default;
};

std::string_view name_of(BlockPart part);
std::string_view name_of(Recompute::Kind kind);
std::string_view name_of(ContextComm comm);
std::string_view name_of(LossKind loss);
std::string_view name_of(MoeOptions::Dispatcher dispatcher);
std::string_view name_of(MoeOptions::Routing routing);
std::string_view name_of(MoeOptions::Kernels kernels);

}  // namespace meshwright
