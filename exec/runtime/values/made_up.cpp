#include "exec/runtime/values/made_up.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace meshwright {
namespace {

constexpr int kShareBits = 10;

// The finaliser of SplitMix64.
std::uint64_t mix(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

double low_bits(std::uint64_t random, int count) { return static_cast<std::int32_t>(random & ((1U << count) - 1)); }

// Strictly between 0 and 1.
double fraction(std::uint64_t random) { return (static_cast<std::uint32_t>(random) + 0.5) * 0x1p-32; }

}  // namespace

double reduce_pair(Reduction reduction, bool logical, double left, double right) {
  switch (reduction) {
    case Reduction::kMax:
      return std::isnan(right) ? right : std::max(left, right);
    case Reduction::kMin:
      return std::isnan(right) ? right : std::min(left, right);
    case Reduction::kProd:
      return left * right;
    default:
      return logical ? std::max(left, right) : left + right;
  }
}

int MadeUpValues::exact_bits(DType dtype) {
  constexpr int kBits[kDTypes] = {24, 30, 11, 8, 4, 3, 30, 30, 6, 7, 1, 14};
  return kBits[static_cast<int>(dtype)];
}

// Only a few terms of each element count, and which ones changes from element to element. So sums and products stay
// exact in any order however many terms there are, and a term that is lost or doubled still shows.
MadeUpValues::MadeUpValues(const Tensor& tensor, const Binding& input, int exact_bits)
    : tensor_(tensor),
      input_(input),
      seed_(0),
      bits_(exact_bits),
      slots_(std::min(input.terms, exact_bits < 3 ? 1 : 3)) {
  for (const unsigned char letter : tensor.name) seed_ = mix(seed_ + letter);
  const bool least = input.reduction == Reduction::kMin;
  identity_ = input.reduction == Reduction::kProd ? 1 : least ? std::ldexp(1, std::min(bits_, kShareBits)) - 1 : 0;
}

double MadeUpValues::plain(std::uint64_t random) const {
  if (tensor_.fill == Tensor::Fill::kConstant) return tensor_.parameter;
  if (tensor_.fill == Tensor::Fill::kNormal) {
    const auto angle = static_cast<float>(2 * std::numbers::pi * fraction(random >> 32));
    return tensor_.parameter * std::sqrt(-2 * std::log(static_cast<float>(fraction(random)))) * std::cos(angle);
  }
  return is_floating(input_.dtype) ? tensor_.parameter * (2 * fraction(random) - 1)
                                   : std::floor(tensor_.parameter * fraction(random));
}

double MadeUpValues::share(std::uint64_t random, std::int32_t slot) const {
  random >>= slot * kShareBits;
  if (bits_ < 3) return low_bits(random, 1);
  if (input_.reduction == Reduction::kProd) return 1 + low_bits(random, 1);
  const bool adds = input_.reduction == Reduction::kSum || input_.reduction == Reduction::kAvg;
  return low_bits(random, std::min(adds ? bits_ - 2 : bits_, kShareBits));
}

double MadeUpValues::pattern(std::uint64_t random, std::int32_t term) const {
  if (term != kAllTerms) {
    const auto turn = static_cast<std::int32_t>((random >> 32) * input_.terms >> 32);
    const std::int32_t slot = term >= turn ? term - turn : term - turn + input_.terms;
    return slot < slots_ ? share(random, slot) : identity_;
  }
  double total = share(random, 0);
  for (std::int32_t slot = 1; slot < slots_; ++slot)
    total = reduce_pair(input_.reduction, false, total, share(random, slot));
  return input_.reduction == Reduction::kAvg ? total / input_.terms : total;
}

void MadeUpValues::generate(Interval run, std::int32_t term, double* to) const {
  const auto each = [&](const auto& value) {
    for (std::int64_t i = 0; i < run.size; ++i) to[i] = value(mix(seed_ + (run.start + i) * 0x9e3779b97f4a7c15));
  };
  if (tensor_.fill == Tensor::Fill::kPattern) {
    if (input_.terms == 1) return each([&](std::uint64_t random) { return low_bits(random, bits_); });
    return each([&](std::uint64_t random) { return pattern(random, term); });
  }
  if (term > 0 && input_.reduction == Reduction::kSum) return each([](std::uint64_t) { return 0.0; });
  if (term > 0 && input_.reduction == Reduction::kProd) return each([](std::uint64_t) { return 1.0; });
  each([&](std::uint64_t random) { return plain(random); });
}

}  // namespace meshwright
