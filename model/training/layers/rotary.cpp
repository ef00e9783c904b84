#include "model/training/layers/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

// The formulas are those of transformers' modeling_rope_utils.py.
namespace meshwright::training {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr std::int64_t kWidestHead = 4096;

/// How much of each frequency is left as it is; the rest is divided by the factor.
double llama3_kept(const Rope& rope, double original, double frequency) {
  const double turns = original * frequency / kTurn;
  if (turns >= rope.high_frequency_factor) return 1;
  if (turns <= rope.low_frequency_factor) return 0;
  return (turns - rope.low_frequency_factor) / (rope.high_frequency_factor - rope.low_frequency_factor);
}

double yarn_kept(const Rope& rope, const Field& keys, double original, double width, double pair) {
  const auto pair_that_turns = [&](double turns) {
    return width * std::log(original / (turns * kTurn)) / (2 * std::log(rope.theta));
  };
  double low = pair_that_turns(keys["beta_fast"].number_or(32)), high = pair_that_turns(keys["beta_slow"].number_or(1));
  if (keys["truncate"].flag_or(true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, width - 1);
  return 1 - std::clamp((pair - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
}

double yarn_amplitude(const Rope& rope, const Field& keys) {
  const auto growth = [&](double weight) { return rope.factor <= 1 ? 1 : 0.1 * weight * std::log(rope.factor) + 1; };
  const double own = keys["mscale"].number_or(0), all = keys["mscale_all_dim"].number_or(0);
  return keys["attention_factor"].number_or(own > 0 && all > 0 ? growth(own) / growth(all) : growth(1));
}

}  // namespace

std::optional<std::vector<double>> rotary_constants(const Network& network, std::int64_t seq) {
  const Transformer& sizes = *network.transformer;
  const Field config(network.config, "model");
  const Field keys = config["rope_scaling"] ? config["rope_scaling"] : config["rope_parameters"];
  if (!sizes.rope || sizes.head_dim % 2 != 0 || sizes.head_dim > kWidestHead) return std::nullopt;
  const Rope& rope = *sizes.rope;
  const std::string& kind = rope.scaling;
  if (kind != "default" && kind != "linear" && kind != "dynamic" && kind != "llama3" && kind != "yarn")
    return std::nullopt;

  const auto width = static_cast<double>(sizes.head_dim), positions = static_cast<double>(sizes.positions);
  const double original = rope.original_positions > 0 ? static_cast<double>(rope.original_positions) : positions;
  double base = rope.theta;
  if (kind == "dynamic" && seq > sizes.positions)
    base *= std::pow(rope.factor * static_cast<double>(seq) / positions - (rope.factor - 1), width / (width - 2));
  std::vector<double> constants = {kind == "yarn" ? yarn_amplitude(rope, keys) : 1};
  for (std::int64_t i = 0; i < sizes.head_dim / 2; ++i) {
    const auto pair = static_cast<double>(i);
    const double frequency = std::pow(base, -2 * pair / width);
    const double kept = kind == "linear"   ? 0
                        : kind == "llama3" ? llama3_kept(rope, original, frequency)
                        : kind == "yarn"   ? yarn_kept(rope, keys, original, width, pair)
                                           : 1;
    constants.push_back(frequency * (kept + (1 - kept) / rope.factor));
  }
  if (!std::all_of(constants.begin(), constants.end(), [](double number) { return std::isfinite(number); }))
    return std::nullopt;
  return constants;
}

}  // namespace meshwright::training
