#pragma once

#include <string>
#include <vector>

#include "model/nn/builder.h"

/// Operators without parameters. Each adds its forward ops to the builder's tape, with a closure for its backward ones.
namespace meshwright::nn {

Work scaled(Work work, double factor);

Matrix add(Builder& b, const Matrix& x, const Matrix& y);
/// As a block's matmuls take it. It is computed again wherever `x` is.
Matrix quantized(Builder& b, const Matrix& x, bool fused = false);
Matrix dropout(Builder& b, const Matrix& x, double rate);
std::vector<Matrix> split_columns(Builder& b, const Matrix& x, const std::vector<std::int64_t>& widths);
Matrix join_columns(Builder& b, const std::vector<Matrix>& parts);
/// An operator that is linear, and whose other direction is its gradient.
template <typename Operator>
Matrix with_mirror(Builder& b, const Matrix& x, bool back, const Operator& apply) {
  const Matrix y = apply(x, back);
  b.tape.on_backward([=, &b] {
    if (const Matrix dy = b.tape.gradient(y)) b.contribute(x, apply(dy, !back));
  });
  return y;
}
Move reversed(Move move);
/// A matrix made of boxes of `x`, whose addresses are offsets into the two. Each launch after the first may copy the
/// same boxes again to other places.
Matrix rearrange(Builder& b, const Matrix& x, std::int64_t rows, std::int64_t width,
                 const std::vector<std::vector<Move>>& launches);
/// A collective whose gradient is its mirror image.
Matrix exchange(Builder& b, CollectiveKind kind, const ProcessGroup& group, const Matrix& x);
/// Each of the parts, with the columns of all of the group's ranks side by side, from one all-gather.
std::vector<Matrix> gather_columns(Builder& b, const ProcessGroup& group, const std::vector<Matrix>& parts);
/// Builder::gather_tokens and Builder::sum_terms, each with the other as its gradient.
Matrix enter_tensor_parallel(Builder& b, const Matrix& x);
Matrix leave_tensor_parallel(Builder& b, const Matrix& x);
/// A memory-bound operator without a real kernel. Its backward reads the inputs again if it `keeps_inputs`, and adds to
/// the gradient of the weight, if there is one.
Matrix timed_operator(Builder& b, const std::string& name, const std::vector<Matrix>& inputs, std::int64_t rows,
                      std::int64_t width, bool keeps_inputs, const Weight& weight = {});

/// Time in each direction in which the device waits for the framework.
void host_time(Builder& b, double seconds);
/// Memory traffic in each direction beyond the kernels', and bytes that are kept between the two.
void extra_traffic(Builder& b, double traffic_bytes, double kept_bytes);

}  // namespace meshwright::nn
