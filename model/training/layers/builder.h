#pragma once

#include <string_view>
#include <vector>

#include "model/training/layers/tape.h"
#include "model/training/setting.h"

namespace meshwright::training {

/// What, beside the layer itself, decides its code.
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
  bool short_rank = false;

  auto operator<=>(const Variant&) const = default;
};

/// A parameter's place, and its gradient's if it is trained.
struct Weight {
  Matrix value;
  Matrix gradient;
};

/// The bytes that a kernel moves if it goes over each operand once.
double traffic_of(const std::vector<Operand>& operands);

/// The sizes, parameters and communication that the operators of one layer share. Between layers, and around norms,
/// a hidden state is whole on each tensor-parallel rank, or cut by rows under sequence parallelism.
class LayerBuilder {
 public:
  LayerBuilder(const Setting& setting, const Layer& layer, const Variant& variant, std::string name);

  const Setting& setting;
  const Layer& layer;
  const Variant& variant;
  Tape tape;
  const DType dtype;
  /// A microbatch's tokens on this context-parallel rank, and the rows of a hidden state between layers.
  const std::int64_t tokens;
  const std::int64_t rows;

  /// This rank's part of a size that tensor parallelism cuts, and the distance between neighbours' parts.
  std::int64_t share(std::int64_t size) const;
  std::int64_t share_stride(std::int64_t size) const { return divide_up(size, setting.teams.tensor.size); }
  Index first_of_share(std::int64_t size);

  /// Places the tensors one after another, as one matrix of `width` columns.
  Weight hold(std::vector<HeldTensor> parts, std::int64_t width);
  HeldTensor whole(const Parameter& parameter, Store store) const;
  HeldTensor cut(const Parameter& parameter, std::int32_t dim) const;
  HeldTensor cut(HeldTensor tensor, std::int32_t dim) const;
  /// For an uncut parameter that is applied to a hidden state between layers.
  Store uncut_store() const { return setting.sequence_parallel() ? Store::kPartial : Store::kSame; }
  Matrix token_ids();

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

  Matrix collective(CollectiveKind kind, const Team& team, const Matrix& x, StreamId stream = kComputeStream);
  /// From the form between layers to all tokens, and from each rank's term for all tokens back to that form.
  Matrix gather_tokens(const Matrix& x, StreamId stream = kComputeStream);
  Matrix sum_terms(const Matrix& x, StreamId stream = kComputeStream);
};

}  // namespace meshwright::training
