#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "model/cluster/cost_model.h"
#include "model/nn/parameter.h"
#include "model/plan/plan.h"

/// One layer's ops, stated once for all the layers like it. An address in them names a variable, not a buffer.
namespace meshwright::nn {

/// Where a schedule keeps the backward pass whole, kInput has the weight gradients too.
enum class Pass : std::uint8_t { kForward, kInput, kWeight };
inline constexpr int kPasses = 3;

/// Parameters that are reduced and sharded alike lie together.
enum class Store : std::uint8_t {
  kSharded,          // each tensor-parallel rank has its own part
  kReplicated,       // whole on each, and each computes the whole gradient
  kPartialGradient,  // whole on each, and each computes a term of the gradient
  kExpert,
  kFrozen,
  kFrozenExpert,
};
inline constexpr int kStores = 6;
constexpr bool is_trained(Store store) { return store < Store::kFrozen; }

/// Memory that a layer's caller provides.
struct Port {
  enum class Kind : std::uint8_t {
    kSaved,      // from the forward pass to the input gradient
    kKept,       // from the forward pass to the weight gradient
    kPending,    // from the input gradient to the weight gradient
    kOffloaded,  // as the first two, but in host memory between the passes
    kTokens,
    kLoss,
    kLossScale,
    kOutput,
    kOutputGradient,
    kInput,  // these two: one for each of the layer's inputs
    kInputGradient,
    kWeights,  // these two: one for each Store
    kGradients,
  };

  Kind kind = Kind::kSaved;
  std::int32_t index = 0;

  bool operator==(const Port&) const = default;
};
inline constexpr int kArenas = 4;  // the first kinds of port, which hold many variables each

struct Variable {
  std::string name;
  std::int64_t bytes = 0;
  /// Without one, it lives within a pass.
  std::optional<Port> port;
  std::int64_t offset = 0;  // from the port
};

/// A rank's part of a parameter, or of one of its adapter's matrices.
struct HeldTensor {
  const Parameter* parameter = nullptr;
  char adapter = 0;  // 'A' or 'B'
  Store store = Store::kSharded;
  std::int64_t offset = 0;  // in elements, from the layer's start in the store
  Shape whole;
  /// The dim that tensor parallelism shards, if any. Rank i has `count` from i * `stride`.
  std::int32_t sharded_dim = kNone;
  std::int64_t stride = 0;
  std::int64_t count = 0;
  /// Which of the rank's experts it belongs to. Those are sharded over etp.
  std::int32_t expert = kNone;
};

struct LayerCode {
  std::string name;
  std::vector<Variable> variables;
  std::vector<Shift> shifts;
  std::array<std::vector<Op>, kPasses> ops;
  std::array<std::vector<Port>, kPasses> ports;
  std::array<double, kPasses> issue_s{};  // the host's time for those ops
  std::array<std::int64_t, kArenas> arena_bytes{};
  std::vector<HeldTensor> tensors;
  std::array<std::int64_t, kStores> store_elements{};
  DType weight_dtype = DType::kBFloat16;

  const std::vector<Port>& ports_of(Pass pass) const { return ports[static_cast<int>(pass)]; }
  std::optional<Pass> last_use(Port port) const;
  /// Of its kernels alone.
  double seconds(Pass pass, const CostModel& cost) const;
  /// The routine's parameters are ports_of(pass).
  RoutineId add_routine(Pass pass, Program& program) const;
};

}  // namespace meshwright::nn
