#pragma once

#include <string_view>
#include <vector>

#include "model/base/rounding.h"
#include "model/nn/context.h"
#include "model/nn/network.h"
#include "model/nn/tape.h"
#include "model/plan/kernel_signature.h"

namespace meshwright::nn {

using kernels::traffic_of;

/// What, beside the layer itself and the context, decides its code.
struct Variant {
  struct Input {
    std::int64_t bytes = 0;
    DType dtype = DType::kFloat32;
    bool gradient = false;

    auto operator<=>(const Input&) const = default;
  };

  std::vector<Input> inputs;
  bool output_gradient = false;
  Recompute::Kind recompute = Recompute::Kind::kNone;
  bool split_backward = false;
  /// It is for the last tensor-parallel rank, which takes what is left of a size that tp does not divide.
  bool short_rank = false;
  /// The names of the weights that have LoRA adapters.
  std::vector<std::string> adapted;
  /// All that it keeps waits in host memory.
  bool offloaded = false;

  auto operator<=>(const Variant&) const = default;
};

/// A parameter's place, and its gradient's if it is trained.
struct Weight {
  Matrix value;
  Matrix gradient;
};

/// The sizes, parameters and communication that the modules of one layer share. Between layers, and around norms, a
/// hidden state is whole on each tensor-parallel rank, or sharded by rows under sequence parallelism.
class Builder {
 public:
  Builder(const Context& context, const Layer& layer, const Variant& variant, std::string name);

  const Context& context;
  const Layer& layer;
  const Variant& variant;
  Tape tape;
  /// The context's.
  const DType dtype;
  const std::int64_t tokens;
  const std::int64_t rows;
  /// The hidden state, if the layer takes one, then what Layer::reads lists, each as one row.
  std::vector<Matrix> inputs;
  /// Set by a module that gathers the input of its column-parallel parts once for all of them, and by one that sums
  /// the results of its row-parallel parts once.
  bool input_is_gathered = false;
  bool sum_is_deferred = false;
  /// The dense matmuls so far, of which `per_op` keeps every other.
  std::int32_t products = 0;

  /// This rank's part of a size that tensor parallelism shards, and the distance between neighbours' parts.
  std::int64_t share(std::int64_t size) const;
  std::int64_t share_stride(std::int64_t size) const { return divide_up(size, context.tp.size); }
  Index first_of_share(std::int64_t size);
  /// `stride` times the rank's position in the group.
  ShiftId shift_along(const ProcessGroup& group, std::int64_t stride);

  /// Places the tensors one after another, as one matrix of `width` columns. Asked again, it gives the same place.
  Weight hold(std::vector<HeldTensor> parts, std::int64_t width);
  /// This rank's part, with a matrix as [out, in]. `replicated` is the store of a parameter that is not sharded.
  HeldTensor part_of(const Parameter& parameter, Store replicated) const;
  HeldTensor part_of(const Parameter& parameter) const { return part_of(parameter, replicated_store()); }
  /// For a replicated parameter that is applied to a hidden state between layers.
  Store replicated_store() const { return context.sequence_parallel ? Store::kPartialGradient : Store::kReplicated; }
  bool adapts(const Parameter& weight) const;
  /// A row for each run of the rank's positions: its tokens, and the one after them.
  Matrix token_ids();
  /// From rows of whole sequences, with `each` elements a position, a row for each of the rank's chunks. Each takes
  /// `extra` positions more.
  Matrix own_positions(const Matrix& whole, std::int64_t each, std::int64_t extra);

  /// A kernel that is bound by the memory traffic of its operands.
  void kernel(std::string_view name, std::vector<Operand> operands, const std::vector<std::int64_t>& integers = {},
              std::vector<double> reals = {});
  void kernel(std::string_view name, std::vector<Operand> operands, std::vector<Index> integers,
              std::vector<double> reals, const Work& work, bool pinned = false);
  /// Copies `width` columns, or adds them.
  void copy_columns(const Matrix& from, std::int64_t from_column, const Matrix& to, std::int64_t to_column,
                    std::int64_t width, bool add = false);
  /// Adds a term to the gradient of `matrix`.
  void contribute(const Matrix& matrix, const Matrix& term);
  /// Gradients of norms and biases go with the input gradient where they can, so that less is kept for later.
  void for_small_weights(const std::function<void()>& body);
  /// Selective recomputation keeps no attention scores. Fused attention has none, and there it drops the results of
  /// norms and activations, which are as cheap to compute again.
  void forget_if_selective(const Matrix& matrix);
  bool recomputes(BlockPart part) const {
    return variant.recompute == Recompute::Kind::kModules && context.recompute.modules.has(part);
  }
  /// Runs `body`, as a checkpoint if the job recomputes that part.
  Matrix checkpoint_if(BlockPart part, const std::function<Matrix()>& body);
  void offload_input_of(BlockPart part, const Matrix& input);

  Matrix collective(CollectiveKind kind, const ProcessGroup& group, const Matrix& x, StreamId stream = kComputeStream);
  /// From the form between layers to all tokens, and from each rank's term for all tokens back to that form.
  Matrix gather_tokens(const Matrix& x, StreamId stream = kComputeStream);
  Matrix sum_terms(const Matrix& x, StreamId stream = kComputeStream);

 private:
  std::vector<std::pair<HeldTensor, Weight>> held_;
};

}  // namespace meshwright::nn
