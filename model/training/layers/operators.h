#pragma once

#include <string_view>
#include <vector>

#include "model/training/layers/builder.h"

/// Each operator adds its forward ops to the builder's tape, with a closure for its backward ones.
namespace meshwright::training {

using Role = Parameter::Role;

Work matmul_work(std::int64_t batch, std::int64_t m, std::int64_t n, std::int64_t k, DType dtype);
Work scaled(Work work, double factor);

/// How tensor parallelism cuts a linear layer.
enum class Cut : std::uint8_t {
  kNone,
  kOutputs,  // takes a hidden state between layers, and gives this rank's columns for all tokens
  kInputs,   // the reverse
};
/// Several parameters make one product, side by side. Their biases and adapters are included.
Matrix linear(LayerBuilder& b, const Matrix& x, const std::vector<const Parameter*>& parts, Cut cut);
Matrix linear(LayerBuilder& b, const Matrix& x, const std::vector<Role>& roles, Cut cut);

/// Normalises each run of the parameter's width.
Matrix norm(LayerBuilder& b, const Matrix& x, Role role, Store store);
Matrix add(LayerBuilder& b, const Matrix& x, const Matrix& y);
Matrix activation(LayerBuilder& b, const Matrix& x);
Matrix dropout(LayerBuilder& b, const Matrix& x, double rate);
std::vector<Matrix> split_columns(LayerBuilder& b, const Matrix& x, const std::vector<std::int64_t>& widths);
Matrix join_columns(LayerBuilder& b, const std::vector<Matrix>& parts);
/// A collective whose gradient is its mirror image.
Matrix exchange(LayerBuilder& b, CollectiveKind kind, const Team& team, const Matrix& x);
/// A memory-bound operator without a real kernel. Its backward reads the inputs again if it `keeps_inputs`.
Matrix timed_operator(LayerBuilder& b, const std::string& name, const std::vector<Matrix>& inputs, std::int64_t rows,
                      std::int64_t width, bool keeps_inputs);
/// What a framework spends in each direction beyond the kernels, and keeps between them.
void overhead(LayerBuilder& b, double seconds, double traffic_bytes, double kept_bytes);

/// These take a hidden state after its norm, and give the term to add to the residual. `table` may be absent.
Matrix self_attention(LayerBuilder& b, const Matrix& x, const Matrix& table);
Matrix dense_mlp(LayerBuilder& b, const Matrix& x);
Matrix routed_mlp(LayerBuilder& b, const Matrix& x);

}  // namespace meshwright::training
