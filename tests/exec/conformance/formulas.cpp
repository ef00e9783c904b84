#include "tests/exec/conformance/formulas.h"

#include <algorithm>
#include <cmath>
#include <complex>

namespace meshwright::testing::formulas {
namespace {

double dot(const double* left, const double* right, int count) {
  double total = 0;
  for (int i = 0; i < count; ++i) total += left[i] * right[i];
  return total;
}

}  // namespace

Reals matmul(const Reals& a, const Reals& b, int m, int n, int k, bool transpose_a, bool transpose_b) {
  Reals c;
  for (int row = 0; row < m; ++row) {
    for (int column = 0; column < n; ++column) {
      double total = 0;
      for (int i = 0; i < k; ++i) {
        total += a[transpose_a ? i * m + row : row * k + i] * b[transpose_b ? column * k + i : i * n + column];
      }
      c.push_back(total);
    }
  }
  return c;
}

Reals add_bias(const Reals& x, const Reals& bias) {
  Reals y = x;
  for (std::size_t i = 0; i < y.size(); ++i) y[i] += bias[i % bias.size()];
  return y;
}

Reals embedding(const Reals& tokens, const Reals& table, int width, int first) {
  Reals y;
  for (const double token : tokens) {
    const int start = (static_cast<int>(token) - first) * width;
    for (int i = 0; i < width; ++i) y.push_back(start >= 0 && start < std::ssize(table) ? table[start + i] : 0);
  }
  return y;
}

Reals rms_norm(const Reals& x, const Reals& weight, double epsilon) {
  const auto width = static_cast<int>(weight.size());
  Reals y;
  for (const double* row = x.data(); row != x.data() + x.size(); row += width) {
    const double size = std::sqrt(dot(row, row, width) / width + epsilon);
    for (int i = 0; i < width; ++i) y.push_back(row[i] / size * weight[i]);
  }
  return y;
}

Reals rotary(const Reals& x, const Reals& frequencies, double amplitude, int seq, int heads, int turned) {
  const auto half = static_cast<int>(frequencies.size());
  Reals y = x;
  for (int head = 0; head * 2 * half < std::ssize(x); ++head) {
    const int position = head / heads % seq;
    for (int i = 0; i < half && head % heads < turned; ++i) {
      const int low = head * 2 * half + i;
      const auto pair = std::complex(x[low], x[low + half]) * std::polar(amplitude, position * frequencies[i]);
      y[low] = pair.real();
      y[low + half] = pair.imag();
    }
  }
  return y;
}

Reals attention(const Reals& qkv, const AttentionShape& shape, double scale) {
  const auto at = [&](int row, int head) {
    return &qkv[(row * (shape.heads + 2 * shape.kv_heads) + head) * shape.width];
  };
  Reals out;
  for (int row = 0; row < shape.batch * shape.seq; ++row) {
    for (int head = 0; head < shape.heads; ++head) {
      const int key_head = shape.heads + head / (shape.heads / shape.kv_heads);
      Reals mixed(shape.width);
      double total = 0;
      for (int back = 0; back < shape.window && back <= row % shape.seq; ++back) {
        const double weight = std::exp(scale * dot(at(row, head), at(row - back, key_head), shape.width));
        const double* value = at(row - back, key_head + shape.kv_heads);
        for (int i = 0; i < shape.width; ++i) mixed[i] += weight * value[i];
        total += weight;
      }
      for (const double sum : mixed) out.push_back(sum / total);
    }
  }
  return out;
}

Reals swiglu(const Reals& x, int width) {
  Reals y;
  for (const double* row = x.data(); row != x.data() + x.size(); row += std::ptrdiff_t{2} * width) {
    for (int i = 0; i < width; ++i) y.push_back(row[i] * (1 + std::tanh(row[i] / 2)) / 2 * row[width + i]);
  }
  return y;
}

double cross_entropy(const Reals& logits, const Reals& targets) {
  const std::size_t words = logits.size() / targets.size();
  double loss = 0;
  for (std::size_t row = 0; row < targets.size(); ++row) {
    const double* scores = &logits[row * words];
    double total = 0;
    for (std::size_t i = 0; i < words; ++i) total += std::exp(scores[i]);
    loss += std::log(total) - scores[static_cast<int>(targets[row])];
  }
  return loss;
}

}  // namespace meshwright::testing::formulas
