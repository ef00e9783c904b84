#include "exec/kernels/attention.h"

#include <gtest/gtest.h>

#include <array>
#include <numeric>
#include <tuple>
#include <vector>

#include "exec/kernels/vector_team.h"
#include "tests/support/property.h"

namespace meshwright::kernels {
namespace {

using std::int64_t;

/// Takes all items at once, as a GPU does. Without `computes` it only counts.
class PlainDevice final : public Device {
 public:
  PlainDevice(int64_t bytes, bool computes) : bytes_(bytes), computes_(computes) {}

  void run(const Body& body, int64_t tasks, int64_t /*task_size*/) override {
    ++launches;
    if (computes_) run_tasks(body, 0, tasks);
  }
  void multiply(const Matmul& of) override {
    ++launches;
    for (const Matrix& matrix : {of.a, of.b, of.c}) {
      EXPECT_EQ(
          (reinterpret_cast<std::uintptr_t>(matrix.at.data) | 2 * matrix.row_stride | 2 * matrix.batch_stride) % 16, 0);
    }
    for (int64_t index = 0; computes_ && index < int64_t{of.batch} * of.m * of.n; ++index) {
      const auto at = [batch = index / of.n / of.m](const Matrix& matrix, int64_t row, int64_t column) {
        if (matrix.transposed) std::swap(row, column);
        return matrix.at + (batch * matrix.batch_stride + row * matrix.row_stride + column);
      };
      const int64_t row = index / of.n % of.m, column = index % of.n;
      float total = 0;
      for (int i = 0; i < of.k; ++i) total += at(of.a, row, i)[0] * at(of.b, i, column)[0];
      at(of.c, row, column).set(0, of.scale * total + (of.accumulate ? at(of.c, row, column)[0] : 0));
    }
  }
  float* workspace(int64_t floats) override {
    most_bytes = std::max(most_bytes, 4 * floats);
    room_.assign(computes_ ? floats : 1, NAN);
    return room_.data();
  }
  int64_t workspace_bytes() override { return bytes_; }
  void share(int64_t items, int64_t /*item_size*/, const Share& work) override { work(*this, 0, items); }

  int launches = 0;
  int64_t most_bytes = 0;

 private:
  int64_t bytes_;
  bool computes_;
  std::vector<float> room_;
};

struct Tensor {
  Tensor(int rows, int head_count, int head_width, float value)
      : heads(head_count), width(head_width), values(int64_t{rows} * heads * width + 1, value) {}
  float* at(int row, int head) { return &values[(int64_t{row} * heads + head) * width]; }
  Heads all() { return {{values.data()}, int64_t{heads} * width, width}; }

  int heads, width;
  std::vector<float> values;
};

/// q, k, v and out, or their gradients.
using Tensors = std::array<Tensor, 4>;

Tensors tensors_of(const Attention& a, float value) {
  return {Tensor(a.batch * a.queries, a.heads, a.width, value), Tensor(a.batch * a.keys, a.kv_heads, a.width, value),
          Tensor(a.batch * a.keys, a.kv_heads, a.value_width, value),
          Tensor(a.batch * a.queries, a.heads, a.value_width, value)};
}

float dot(const float* a, const float* b, int count) { return std::inner_product(a, a + count, b, 0.0F); }
void add_to(float* sum, float factor, const float* term, int count) {
  for (int i = 0; i < count; ++i) sum[i] += factor * term[i];
}

/// Adds one query's part of out, dq, dk and dv, from the definition, and returns its sum of exponentials.
float attend(const Attention& a, int row, int head, Tensors& values, Tensors& gradients) {
  auto& [q, k, v, out] = values;
  auto& [dq, dk, dv, dout] = gradients;
  const int kv_head = head / (a.heads / a.kv_heads);
  std::vector<std::pair<int, float>> seen;
  float total = 0;
  for (int key = 0; key < a.keys; ++key) {
    const int64_t back = row % a.queries + a.offset - key;
    const int key_row = row / a.queries * a.keys + key;
    if (back >= a.window || (a.causal && back < 0)) continue;
    total +=
        seen.emplace_back(key_row, std::exp(a.scale * dot(q.at(row, head), k.at(key_row, kv_head), a.width))).second;
  }
  for (const auto& [key, weight] : seen) add_to(out.at(row, head), weight / total, v.at(key, kv_head), a.value_width);
  const float mean = dot(dout.at(row, head), out.at(row, head), a.value_width);
  for (const auto& [key, weight] : seen) {
    const float slope = a.scale * weight / total * (dot(dout.at(row, head), v.at(key, kv_head), a.value_width) - mean);
    add_to(dq.at(row, head), slope, k.at(key, kv_head), a.width);
    add_to(dk.at(key, kv_head), slope, q.at(row, head), a.width);
    add_to(dv.at(key, kv_head), weight / total, dout.at(row, head), a.value_width);
  }
  return total;
}

void expect_near(const Tensor& got, const Tensor& wanted) {
  for (std::size_t i = 0; i + 1 < got.values.size(); ++i) ASSERT_NEAR(got.values[i], wanted.values[i], 1e-3) << i;
}

TEST(Attention, FollowsItsDefinitionForAnyBlockAndWorkspace) {
  testing::for_all(40, [](testing::Random& random) {
    Attention a{random.between(1, 2), random.between(1, 40), random.between(0, 30)};
    a.kv_heads = random.between(1, 2);
    a.heads = a.kv_heads * random.pick(std::array{1, 3, 16});
    a.width = random.between(1, 9);
    a.value_width = random.between(1, 9);
    a.offset = random.between(-20, 30);
    a.window = random.chance() ? random.between(1, 20) : INT64_MAX;
    a.causal = random.chance(0.7);
    a.accumulate = random.chance();
    a.scale = 0.7F;
    Tensors values = tensors_of(a, 0), gradients = tensors_of(a, a.accumulate ? 1 : 0);
    for (Tensor* input : {values.data(), &values[1], &values[2], &gradients[3]}) {
      for (float& value : input->values) value = static_cast<float>(2 * random.unit() - 1);
    }
    Tensors got = tensors_of(a, a.accumulate ? 1 : NAN);  // dq, dk, dv and out
    std::vector<float> lse(int64_t{a.batch} * a.heads * a.queries, NAN);
    a.lse = lse.data();
    std::tie(a.q, a.k, a.v, a.dout) = std::tuple(values[0].all(), values[1].all(), values[2].all(), gradients[3].all());
    std::tie(a.dq, a.dk, a.dv, a.out) = std::tuple(got[0].all(), got[1].all(), got[2].all(), got[3].all());
    PlainDevice device(random.chance() ? 0 : 1 << 30, true);
    a.forward(device);
    a.backward(device);
    for (int index = 0; index < std::ssize(lse); ++index) {
      const int row = index / a.queries / a.heads * a.queries + index % a.queries;
      const float total = attend(a, row, index / a.queries % a.heads, values, gradients);
      ASSERT_NEAR(std::exp(lse[index]), total, 1e-4 * total);
    }
    expect_near(got[3], values[3]);
    for (int i = 0; i < 3; ++i) expect_near(got[i], gradients[i]);
  });
}

// Llama-3-8B at 8,192 tokens, with the workspace that an 80 GB GPU offers.
TEST(Attention, TakesThreeDozenAlignedLaunchesALayer) {
  constexpr int64_t kWorkspace = int64_t{4} << 30;
  for (const int64_t window : {8192, 4095}) {
    Attention a{1, 8192, 8192, 32, 8, 128, 128, 0, window};
    a.q.at.dtype = DType::kBFloat16;
    PlainDevice device(kWorkspace, false);
    a.forward(device);
    a.backward(device);
    EXPECT_LE(device.launches, 36);
    EXPECT_LE(device.most_bytes, kWorkspace);
  }
}

}  // namespace
}  // namespace meshwright::kernels
