#pragma once

#include <cstdint>
#include <functional>
#include <variant>

#include "exec/kernels/attention_bodies.h"
#include "exec/kernels/context_bodies.h"
#include "exec/kernels/expert_bodies.h"
#include "exec/kernels/layer_bodies.h"
#include "exec/kernels/loss_bodies.h"

namespace meshwright::kernels {

using Body = std::variant<CopyRows, Add, ColumnSums, Embedding, EmbeddingGradient, RmsNorm, RmsNormBackward,
                          RotaryTable, Rotary, Swiglu, SwigluBackward, PackHeads, UnpackHeads, Softmax, SoftmaxBackward,
                          LogitSummary, RowLoss, CrossEntropyBackward, PieceSums, StepControl, AdamW, FillFloats,
                          RouterScores, ChooseExperts, RouteBackward, SortRows, SortRowsBackward, Permute, Unpermute,
                          ExpertSwiglu, WeighRows, LatentRotary, MergeAttention>;

/// One of a batch of row-major matrices. Strides count elements.
struct Matrix {
  Array at;
  std::int64_t row_stride = 0;
  std::int64_t batch_stride = 0;
  bool transposed = false;  // the memory holds the transpose

  Matrix transpose() const { return {at, row_stride, batch_stride, !transposed}; }
};

/// c[m, n] = scale * a[m, k] b[k, n], plus c if `accumulate`. No size is 0, and `c` is not transposed.
struct Matmul {
  Matrix a, b, c;
  int m = 0, n = 0, k = 0;
  int batch = 1;
  float scale = 1;
  bool accumulate = false;
};

/// What the training kernels need of a processor. Its work happens in the order of the calls.
class Device {
 public:
  using Share = std::function<void(Device&, std::int64_t begin, std::int64_t end)>;

  virtual ~Device() = default;

  /// `task_size` is about the number of elements that a task touches.
  virtual void run(const Body& body, std::int64_t tasks, std::int64_t task_size) = 0;
  virtual void multiply(const Matmul& matmul) = 0;
  /// Uninitialised, and valid until the next call.
  virtual float* workspace(std::int64_t floats) = 0;
  /// How much workspace a kernel should take if more makes it faster.
  virtual std::int64_t workspace_bytes() = 0;
  /// Covers independent items with ranges, each on a device with a workspace of its own.
  virtual void share(std::int64_t items, std::int64_t item_size, const Share& work) = 0;
};

}  // namespace meshwright::kernels
