#include "model/nn/modules/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "model/nn/builder.h"
#include "model/plan/kernels.h"

// The formulas are those of transformers' modeling_rope_utils.py.
namespace meshwright::nn {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr std::int64_t kWidestHead = 4096;
constexpr std::int64_t kLongestSequence = 1 << 24;

/// How much of each frequency is left as it is; the rest is divided by the factor.
double llama3_kept(const Rope& rope, double original, double frequency) {
  const double turns = original * frequency / kTurn;
  if (turns >= rope.high_frequency_factor) return 1;
  if (turns <= rope.low_frequency_factor) return 0;
  return (turns - rope.low_frequency_factor) / (rope.high_frequency_factor - rope.low_frequency_factor);
}

double yarn_kept(const Rope& rope, double original, double width, double pair) {
  const auto pair_that_turns = [&](double turns) {
    return width * std::log(original / (turns * kTurn)) / (2 * std::log(rope.theta));
  };
  double low = pair_that_turns(rope.beta_fast), high = pair_that_turns(rope.beta_slow);
  if (rope.truncate) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, width - 1);
  return 1 - std::clamp((pair - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
}

double yarn_amplitude(const Rope& rope) {
  const auto growth = [&](double weight) { return rope.factor <= 1 ? 1 : 0.1 * weight * std::log(rope.factor) + 1; };
  const double own = rope.mscale, all = rope.mscale_all_dim;
  return rope.attention_factor.value_or(own > 0 && all > 0 ? growth(own) / growth(all) : growth(1));
}

}  // namespace

std::optional<std::vector<double>> Rotary::constants(std::int64_t seq) const {
  if (rope.width % 2 != 0 || rope.width > kWidestHead) return std::nullopt;
  const std::string& kind = rope.scaling;
  if (kind != "default" && kind != "linear" && kind != "dynamic" && kind != "llama3" && kind != "yarn")
    return std::nullopt;

  const auto width = static_cast<double>(rope.width), positions = static_cast<double>(rope.positions);
  const double original = rope.original_positions > 0 ? static_cast<double>(rope.original_positions) : positions;
  double base = rope.theta;
  if (kind == "dynamic" && seq > rope.positions)
    base *= std::pow(rope.factor * static_cast<double>(seq) / positions - (rope.factor - 1), width / (width - 2));
  std::vector<double> numbers = {kind == "yarn" ? yarn_amplitude(rope) : 1};
  for (std::int64_t i = 0; i < rope.width / 2; ++i) {
    const auto pair = static_cast<double>(i);
    const double frequency = std::pow(base, -2 * pair / width);
    const double kept = kind == "linear"   ? 0
                        : kind == "llama3" ? llama3_kept(rope, original, frequency)
                        : kind == "yarn"   ? yarn_kept(rope, original, width, pair)
                                           : 1;
    numbers.push_back(frequency * (kept + (1 - kept) / rope.factor));
  }
  if (!std::all_of(numbers.begin(), numbers.end(), [](double number) { return std::isfinite(number); }))
    return std::nullopt;
  return numbers;
}

Matrix Rotary::forward(Builder& b, const Matrix& /*x*/) const {
  const Matrix table = b.tape.variable("table", b.context.seq, rope.width, DType::kFloat32);
  b.kernel(kernels::kRotaryTable, {table.write()}, {table.rows, table.width},
           constants(b.context.seq).value_or(std::vector<double>{}));
  return b.own_positions({table.at, 1, table.elements(), table.dtype}, rope.width, 0);
}

std::string Rotary::lacks_kernels() const {
  if (constants(kLongestSequence)) return "";
  return fmt::format("{} rotary scaling with a head_dim of {} has no real kernel", rope.scaling, rope.width);
}

}  // namespace meshwright::nn
