#pragma once

#include <string>
#include <vector>

#include "model/frameworks/model_layouts.h"

namespace meshwright::reshard {

struct Degrees {
  int dp = 1, tp = 1, pp = 1, cp = 1, ep = 1;
  int etp = 0, shard = 0;  // 0 if not given

  int ranks() const { return dp * tp * pp * cp; }
};

/// One of several equal parts.
struct Fraction {
  std::int64_t index = 0;
  std::int64_t parts = 1;
};

struct Block {
  TensorId tensor = 0;
  Region region;
};

/// What each layout's rules are written against. A position counts the side's ranks in the order given.
class Arranger {
 public:
  Arranger(const ModelWeights& model, const Field& keys);

  /// Reads `parallel`, which may have these keys, and then the ranks.
  Degrees read_degrees(const std::vector<std::string>& allowed);
  void read_side_ranks(std::int64_t count);
  const std::vector<Rank>& ranks() const { return ranks_; }

  /// Fails unless the model has separate projections stored [out, in], which are what fused layouts are made of.
  void require_llama_like() const;
  void require_divisible(std::string_view degree, std::int64_t parts, std::int64_t count, std::string_view what) const;

  /// A tensor-parallel rank's share of a parameter: rows, columns or all of it.
  Block share(std::size_t layer, const Parameter& parameter, Fraction fraction, std::int64_t copy = 0) const;
  /// A local tensor of these blocks, one below another. With `stacked`, it has a first dim of that size.
  void add(int position, std::string name, const std::vector<Block>& blocks, std::int64_t stacked = 0);
  /// A share of an embedding or head whose rows were first padded to a multiple of `unit`.
  void add_vocabulary(int position, std::string name, TensorId tensor, std::int64_t unit, Fraction fraction);
  /// A flat local tensor of these pieces of one global tensor, under its name.
  void add_flat(int position, const std::vector<Block>& pieces);
  void add_everywhere(const Layout& matrices);

  const ModelWeights& weights;
  const Field& side;
  Arrangement result;

 private:
  DType dtype_of(TensorId tensor) const { return dtype_.value_or(weights.dtypes[tensor]); }
  void check_size(std::size_t more) const;

  std::optional<DType> dtype_;
  std::vector<Rank> ranks_;
};

void arrange_megatron(Arranger& arranger);
void arrange_vllm(Arranger& arranger);
void arrange_training(Arranger& arranger, const PlanContext* context);

}  // namespace meshwright::reshard
