#include "model/plan/kernels.h"

#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <functional>
#include <numeric>

#include "model/plan/kernel_signature.h"
#include "tests/exec/conformance/formulas.h"
#include "tests/support/property.h"

namespace meshwright::testing {
namespace {

using namespace kernels;
using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Function = std::function<Reals(const Reals&)>;

double largest(const Reals& values) {
  return std::accumulate(values.begin(), values.end(), 1e-30,
                         [](double a, double b) { return std::max(a, std::abs(b)); });
}

Reals times(Reals values, double factor) {
  for (double& value : values) value *= factor;
  return values;
}

/// Columns `first` to `first + count` of rows of `width`.
Reals columns(const Reals& values, int width, int first, int count) {
  Reals part;
  for (auto row = values.begin(); row != values.end(); row += width)
    part.insert(part.end(), row + first, row + first + count);
  return part;
}

/// The type, and how many elements off 16 bytes its operands start.
class Kernels : public ::testing::TestWithParam<std::pair<MwDType, int>> {
 protected:
  Reals values(int count, double size = 1) {
    Reals made(count);
    for (double& value : made) value = size * (2 * random.unit() - 1);
    return rounded(made, type);
  }
  Reals ids(int count, int words) {
    Reals made(count);
    for (double& id : made) id = random.between(0, words - 1);
    return made;
  }
  Tensor put(const Reals& given) const { return rig.put(given, type, MW_DEVICE, GetParam().second); }
  /// Filled with NaNs, which show if a kernel reads its output or leaves some of it out.
  Tensor output(std::size_t count) const { return put(Reals(count, NAN)); }
  Tensor floats(std::size_t count, double value) const { return rig.put(Reals(count, value)); }

  double tolerance() const { return type == MW_FLOAT32 ? 2e-5 : type == MW_FLOAT16 ? 2e-3 : 1.6e-2; }

  void expect_close(const Reals& got, const Reals& wanted) const {
    ASSERT_EQ(got.size(), wanted.size());
    const double margin = tolerance() * largest(wanted);
    for (std::size_t i = 0; i < got.size(); ++i) ASSERT_NEAR(got[i], wanted[i], margin) << "element " << i;
  }

  /// Compares with central differences of dy . function(x), at places spread over x. `before` was there to add to.
  void expect_gradient(const Reals& got, const Function& function, Reals x, const Reals& dy, double before = 0) {
    constexpr double kStep = 1e-5;
    constexpr int kPlaces = 24;
    ASSERT_EQ(got.size(), x.size());
    for (const double value : got) ASSERT_TRUE(std::isfinite(value));
    const auto loss_with = [&](int place, double value) {
      x[place] = value;
      const Reals y = function(x);
      return std::inner_product(y.begin(), y.end(), dy.begin(), 0.0);
    };
    const auto size = static_cast<int>(x.size());
    for (int part = 0; part < kPlaces; ++part) {
      const int place = random.between(part * (size - 1) / kPlaces, (part + 1) * (size - 1) / kPlaces);
      const double value = x[place];
      const double slope = (loss_with(place, value + kStep) - loss_with(place, value - kStep)) / (2 * kStep);
      x[place] = value;
      ASSERT_NEAR(got[place], before + slope, tolerance() * largest(got) + 1e-7) << "element " << place;
    }
  }

  MwDType type = GetParam().first;
  Random random{1};
  Rig rig;
};

TEST_P(Kernels, MatmulInEveryForm) {
  for (const auto& [m, n, k] : {std::tuple{5, 7, 3}, {1, 1, 1}, {37, 18, 1100}, {16, 1100, 40}, {4, 3, 0}, {0, 3, 2}}) {
    for (int form = 0; form < (m * n * k > 1000 ? 4 : 16); ++form) {
      SCOPED_TRACE(::testing::Message() << m << "x" << n << "x" << k << " form " << form);
      const bool adds = ((form >> 2 ^ form) & 1) != 0;
      const MwDType result_type = ((form >> 3 ^ form >> 1) & 1) != 0 ? MW_FLOAT32 : type;
      const Reals a = values(m * k), b = values(k * n);
      const Tensor c = rig.put(Reals(std::int64_t{m} * n, adds ? 2 : NAN), result_type);
      rig.run(kMatmul, {put(a), put(b), adds ? c.updated() : c}, {m, n, k, form & 1, form >> 1 & 1}, {0.5});
      const Reals product = formulas::matmul(a, b, m, n, k, (form & 1) != 0, (form & 2) != 0);
      expect_close(rig.get(c), formulas::add_bias(times(product, 0.5), {adds ? 2.0 : 0.0}));
    }
  }
}

TEST_P(Kernels, LinearGradients) {
  const int rows = 70, in = 9, out = 300;
  const Reals x = values(rows * in), weight = values(out * in), bias = values(out), dy = values(rows * out);
  const auto linear = [&](const Reals& input, const Reals& matrix, const Reals& shift) {
    return formulas::add_bias(formulas::matmul(input, matrix, rows, out, in, false, true), shift);
  };
  const Tensor y = output(dy.size()), dx = output(x.size()), dweight = floats(weight.size(), 1), dbias = floats(out, 1);
  rig.run(kMatmul, {put(x), put(weight), y}, {rows, out, in, 0, 1}, {1});
  rig.run(kAddBias, {put(bias), y.updated()}, {rows, out});
  rig.run(kMatmul, {put(dy), put(weight), dx}, {rows, in, out, 0, 0}, {1});
  rig.run(kMatmul, {put(dy), put(x), dweight.updated()}, {out, in, rows, 1, 0}, {1});
  rig.run(kBiasGradient, {put(dy), dbias.updated()}, {rows, out});
  expect_close(rig.get(y), linear(x, weight, bias));
  expect_gradient(
      rig.get(dx), [&](const Reals& at) { return linear(at, weight, bias); }, x, dy);
  expect_gradient(
      rig.get(dweight), [&](const Reals& at) { return linear(x, at, bias); }, weight, dy, 1);
  expect_gradient(
      rig.get(dbias), [&](const Reals& at) { return linear(x, weight, at); }, bias, dy, 1);
}

TEST_P(Kernels, Add) {
  for (const int count : {0, 1, 2048, 40001}) {
    const Reals x = values(count), y = values(count);
    const Tensor z = output(count);
    rig.run(kAdd, {put(x), put(y), z}, {count});
    EXPECT_EQ(rig.get(z), rounded(formulas::add_bias(x, y), type));
  }
}

TEST_P(Kernels, EmbeddingOfPartOfTheVocabulary) {
  const int batch = 3, seq = 200, width = 35;
  for (const auto& [words, first, count] : {std::tuple{9, 2, 5}, {330, 20, 300}}) {
    const Reals all = ids(batch * (seq + 1), words), table = values(count * width), dy = values(batch * seq * width);
    const Function forward = [&, start = first](const Reals& at) {
      return formulas::embedding(columns(all, seq + 1, 0, seq), at, width, start);
    };
    const Tensor tokens = rig.put(all, MW_INT64), y = output(dy.size()), dtable = floats(table.size(), 1);
    rig.run(kEmbedding, {tokens, put(table), y}, {batch, seq, width, first, count});
    rig.run(kEmbeddingGradient, {tokens, put(dy), dtable.updated()}, {batch, seq, width, first, count});
    EXPECT_EQ(rig.get(y), forward(table));
    expect_gradient(rig.get(dtable), forward, table, dy, 1);
  }
}

TEST_P(Kernels, RmsNorm) {
  for (const auto& [rows, width] : {std::pair{1, 3}, {130, 270}}) {
    const Reals x = values(rows * width), weight = values(width), dy = values(rows * width);
    const Function of_x = [&](const Reals& at) { return formulas::rms_norm(at, weight, 0.01); };
    const Tensor y = output(x.size()), inverse = floats(rows, NAN), dweight = floats(width, 1);
    const Tensor dx = output(x.size()), dx_added = put(Reals(x.size(), 1));
    rig.run(kRmsNorm, {put(x), put(weight), y, inverse}, {rows, width}, {0.01});
    rig.run(kRmsNormBackward, {put(x), put(weight), inverse, put(dy), dx}, {rows, width});
    rig.run(kRmsNormBackward, {put(x), put(weight), inverse, put(dy), dx_added.updated()}, {rows, width});
    rig.run(kRmsNormGradient, {put(x), inverse, put(dy), dweight.updated()}, {rows, width});
    expect_close(rig.get(y), of_x(x));
    expect_gradient(rig.get(dx), of_x, x, dy);
    expect_gradient(rig.get(dx_added), of_x, x, dy, 1);
    expect_gradient(
        rig.get(dweight), [&](const Reals& at) { return formulas::rms_norm(x, at, 0.01); }, weight, dy, 1);
  }
}

TEST_P(Kernels, Rotary) {
  const int seq = 7, rows = 2 * seq, heads = 4, turned = 3;
  for (const int width : {2, 80}) {
    const Reals frequencies = values(width / 2), x = values(rows * heads * width), dy = values(rows * heads * width);
    const Function forward = [&](const Reals& at) {
      return formulas::rotary(at, frequencies, 1.25, seq, heads, turned);
    };
    Reals settings = frequencies;
    settings.insert(settings.begin(), 1.25);
    const Tensor table = floats(std::size_t{seq} * width, NAN), y = output(x.size()), dx = output(x.size());
    rig.run(kRotaryTable, {table}, {seq, width}, settings);
    rig.run(kRotary, {put(x), table, y}, {rows, seq, heads, turned, width}, {1});
    rig.run(kRotary, {put(dy), table, dx}, {rows, seq, heads, turned, width}, {-1});
    expect_close(rig.get(y), forward(x));
    expect_gradient(rig.get(dx), forward, x, dy);
  }
}

TEST_P(Kernels, Attention) {
  // The long ones take several tiles of queries, with a window inside a tile and with one across two.
  for (const formulas::AttentionShape& shape : {formulas::AttentionShape{2, 9, 6, 2, 5, 1000},
                                                {1, 1, 1, 1, 8, 1},
                                                {1, 140, 4, 2, 4, 7},
                                                {1, 270, 1, 1, 2, 150}}) {
    SCOPED_TRACE(::testing::Message() << "seq " << shape.seq);
    const int rows = shape.batch * shape.seq;
    const Reals qkv = values(rows * (shape.heads + 2 * shape.kv_heads) * shape.width, 2);
    const Reals dout = values(rows * shape.heads * shape.width);
    const Function forward = [&](const Reals& at) { return formulas::attention(at, shape, 0.4); };
    const std::vector<std::int64_t> sizes{shape.batch,    shape.seq,   shape.heads,
                                          shape.kv_heads, shape.width, shape.window};
    const Tensor out = output(dout.size()), lse = floats(dout.size() / shape.width, NAN), dqkv = output(qkv.size());
    rig.run(kAttention, {put(qkv), out, lse}, sizes, {0.4});
    rig.run(kAttentionBackward, {put(qkv), out, lse, put(dout), dqkv}, sizes, {0.4});
    expect_close(rig.get(out), forward(qkv));
    expect_gradient(rig.get(dqkv), forward, qkv, dout);
  }
}

TEST_P(Kernels, Swiglu) {
  const int rows = 5, width = 45;
  for (const double size : {4, 150}) {
    const Reals x = values(rows * 2 * width, size), dy = values(rows * width);
    const Function forward = [&](const Reals& at) { return formulas::swiglu(at, width); };
    const Tensor y = output(dy.size()), dx = output(x.size());
    rig.run(kSwiglu, {put(x), y}, {rows, width});
    rig.run(kSwigluBackward, {put(x), put(dy), dx}, {rows, width});
    expect_close(rig.get(y), forward(x));
    expect_gradient(rig.get(dx), forward, x, dy);
  }
}

TEST_P(Kernels, CrossEntropyOverUnevenPartsOfTheVocabulary) {
  const int batch = 2, words = 50;
  const std::vector<std::pair<int, int>> parts{{0, 40}, {40, 10}, {50, 0}};
  for (const auto& [seq, size] : {std::pair{3, 100.0}, {1030, 3.0}}) {
    const int rows = batch * seq;
    const Reals all = ids(batch * (seq + 1), words), logits = values(rows * words, size);
    const Reals targets = columns(all, seq + 1, 1, seq);
    const Tensor tokens = rig.put(all, MW_INT64), summaries = floats(parts.size() * rows * 3, NAN);
    const Tensor lse = floats(rows, NAN), loss = floats(1, 2);
    for (int part = 0; const auto& [first, count] : parts) {
      const Tensor summary = summaries.part(std::int64_t{3} * rows * part++, std::int64_t{3} * rows);
      rig.run(kLogitSummary, {put(columns(logits, words, first, count)), tokens, summary}, {batch, seq, first, count});
    }
    rig.run(kCrossEntropy, {summaries, lse, loss.updated()}, {std::ssize(parts), rows}, {0.25});
    const double wanted = 2 + 0.25 * formulas::cross_entropy(logits, targets);
    EXPECT_NEAR(rig.get(loss)[0], wanted, 1e-5 * wanted);

    Reals gradient(logits.size());
    for (const auto& [first, count] : parts) {
      const Tensor dlogits = output(std::int64_t{rows} * count);
      rig.run(kCrossEntropyBackward, {put(columns(logits, words, first, count)), tokens, lse, floats(1, 8), dlogits},
              {batch, seq, first, count}, {0.25});
      const Reals got = rig.get(dlogits);
      for (int i = 0; i < rows * count; ++i) gradient[i / count * words + first + i % count] = got[i];
    }
    expect_gradient(gradient, [&](const Reals& at) { return Reals{formulas::cross_entropy(at, targets)}; }, logits,
                    {2});
  }
}

// With a constant gradient the corrected moments are g and g^2, so each step is weight * decay - lr * g / (|g| + eps).
TEST_P(Kernels, AdamWWithAConstantGradient) {
  const int count = 4100;
  const double lr = 0.01, epsilon = 1e-3, decay = 0.1;
  for (const MwSpace space : {MW_DEVICE, MW_HOST}) {
    const auto place = [&](const Reals& given) { return rig.put(given, MW_FLOAT32, space); };
    const Reals gradient = values(count);
    Reals wanted = values(count);
    const Tensor weight = place(wanted), mean = place(Reals(count)), variance = place(Reals(count));
    const Tensor copy = rig.put(Reals(count), type, space);
    const auto step = [&](const Reals& given, double steps, double factor) {
      rig.run(kAdamW, {place(given), place({steps}), place({factor}), weight, mean, variance, copy}, {count},
              {lr, 0.9, 0.999, epsilon, decay});
    };
    for (int steps = 1; steps <= 3; ++steps) {
      step(Reals(count, INFINITY), steps - 1, 0);
      step(times(gradient, 4), steps, 0.25);
      const Reals got = rig.get(weight), means = rig.get(mean);
      for (int i = 0; i < count; ++i) {
        wanted[i] = wanted[i] * (1 - lr * decay) - lr * gradient[i] / (std::abs(gradient[i]) + epsilon);
        ASSERT_NEAR(got[i], wanted[i], 1e-6);
        ASSERT_NEAR(means[i], gradient[i] * (1 - std::pow(0.9, steps)), 1e-6);
      }
      EXPECT_EQ(rig.get(copy), rounded(got, type));
    }
  }
}

TEST_P(Kernels, AZeroConditionSkipsTheKernel) {
  const Reals a = values(6), b = values(6);
  for (const MwSpace space : {MW_DEVICE, MW_HOST}) {
    for (const double condition : {0.0, 0.5}) {
      const Tensor flag = rig.put({condition}, MW_FLOAT32, space);
      const Tensor product = put(Reals(4, 7)), sum = put(Reals(6, 7)), host_sum = rig.put(Reals(6, 7), type, MW_HOST);
      rig.run(kMatmul, {put(a), put(b), product}, {2, 2, 3, 1, 0}, {1}, flag);
      rig.run(kAdd, {put(a), put(b), sum}, {6}, {}, flag);
      rig.run(kAdd, {rig.put(a, type, MW_HOST), rig.put(b, type, MW_HOST), host_sum}, {6}, {}, flag);
      expect_close(rig.get(product), condition == 0 ? Reals(4, 7) : formulas::matmul(a, b, 2, 2, 3, true, false));
      expect_close(rig.get(sum), condition == 0 ? Reals(6, 7) : formulas::add_bias(a, b));
      EXPECT_EQ(rig.get(host_sum), rig.get(sum));
    }
  }
}

constexpr std::pair<MwDType, int> kForms[] = {{MW_FLOAT32, 0}, {MW_BFLOAT16, 0}, {MW_FLOAT16, 0}, {MW_BFLOAT16, 1}};
INSTANTIATE_TEST_SUITE_P(, Kernels, ::testing::ValuesIn(kForms), [](const auto& test) {
  return (std::array{"float32", "bfloat16", "float16", "bfloat16_unaligned"})[test.index];
});

TEST(Optimiser, SumOfSquares) {
  const Rig rig;
  for (const double count : {0, 1, 2048, 2049, 50000}) {
    Reals x(static_cast<std::size_t>(count));
    std::iota(x.begin(), x.end(), 1);
    const Tensor total = rig.put({3});
    rig.run(kSumSquares, {rig.put(x), total.updated()}, {std::ssize(x)}, {0.5});
    const double wanted = 3 + 0.5 * count * (count + 1) * (2 * count + 1) / 6;
    EXPECT_NEAR(rig.get(total)[0], wanted, 1e-5 * wanted);
  }
  const Tensor total = rig.put({0});
  rig.run(kSumSquares, {rig.put({1, NAN, 2}), total.updated()}, {3}, {1});
  EXPECT_TRUE(std::isnan(rig.get(total)[0]));
}

TEST(Optimiser, StepControlClipsAndScalesTheLoss) {
  const Rig rig;
  const Tensor state = rig.put({0, 8, 0}), factor = rig.put({NAN});
  const auto decide = [&](double total, double max_norm) {
    rig.run(kStepControl, {rig.put({total}), state.updated(), factor}, {2}, {max_norm});
    return static_cast<float>(rig.get(factor)[0]);
  };
  EXPECT_THAT(decide(1600, 1), FloatEq(1 / 8.0 / (5 + 1e-6)));  // the unscaled norm is 40 / 8
  EXPECT_THAT(rig.get(state), ElementsAre(1, 8, 1));
  EXPECT_EQ(decide(INFINITY, 1), 0);
  EXPECT_EQ(decide(NAN, 1), 0);
  EXPECT_THAT(rig.get(state), ElementsAre(1, 2, 0));
  EXPECT_EQ(decide(1600, 0), 0.5);
  EXPECT_EQ(decide(1, 1), 0.5);
  EXPECT_THAT(rig.get(state), ElementsAre(3, 4, 0));
}

TEST(Catalogue, HasEveryRealKernelAndRefusesAWrongDescription) {
  const Rig rig;
  for (const std::string_view name : real_names())
    EXPECT_NE(rig.backend.has_kernel(std::string(name).c_str(), MW_DEVICE), 0);
  EXPECT_EQ(rig.backend.has_kernel("convolution", MW_DEVICE), 0);
  const Tensor four = rig.put(Reals(4)), three = rig.put(Reals(3));
  const auto refusal = [](const char* text) { return ThrowsMessage<std::runtime_error>(HasSubstr(text)); };
  EXPECT_THAT([&] { rig.run(kAdd, {four, four, three}, {4}); }, refusal("kernel add: operand 2 (z) is too small"));
  EXPECT_THAT([&] { rig.run(kAdd, {four, four}, {4}); }, refusal("too few operands"));
  EXPECT_THAT([&] { rig.run("convolution", {four}, {}); }, refusal("no real arithmetic"));
}

}  // namespace
}  // namespace meshwright::testing
