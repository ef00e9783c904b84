#include "model/mesh/numeric.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

namespace meshwright {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Walks every finite pattern: its value by the format's definition, and the rounding on each side of each midpoint.
template <class T>
void check_format(int fraction_bits, int bias, unsigned highest, double largest) {
  const auto value_of = [&](unsigned bits) {
    const int exponent = static_cast<int>(bits >> fraction_bits);
    const unsigned fraction = bits % (1U << fraction_bits) + (exponent > 0 ? 1U << fraction_bits : 0);
    return std::ldexp(fraction, std::max(exponent, 1) - bias - fraction_bits);
  };
  ASSERT_EQ(value_of(highest), largest);
  for (unsigned bits = 0; bits <= highest; ++bits) {
    ASSERT_EQ(convert<double>(T{static_cast<decltype(T::bits)>(bits)}), value_of(bits));
    ASSERT_EQ(convert<double>(convert<T>(-value_of(bits))), -value_of(bits));
    if (bits == highest) break;
    const double middle = (value_of(bits) + value_of(bits + 1)) / 2;
    ASSERT_EQ(convert<T>(middle).bits, bits + bits % 2);
    ASSERT_EQ(convert<T>(std::nextafter(middle, 0.0)).bits, bits);
    ASSERT_EQ(convert<T>(std::nextafter(middle, kInfinity)).bits, bits + 1);
  }
  EXPECT_TRUE(std::isnan(convert<float>(convert<T>(std::nan("")))));
}

TEST(Numeric, NarrowFloatsRoundToNearestEven) {
  check_format<Float16>(10, 15, 0x7bff, 65504);
  check_format<BFloat16>(7, 127, 0x7f7f, std::ldexp(255, 120));
  check_format<Float8E4M3>(3, 7, 0x7e, 448);
  check_format<Float8E5M2>(2, 15, 0x7b, 57344);
}

TEST(Numeric, OverflowGivesInfinityOrTheExtreme) {
  EXPECT_EQ(convert<float>(convert<Float16>(65520.0F)), kInfinity);
  EXPECT_EQ(convert<float>(convert<BFloat16>(-1e300)), -kInfinity);
  EXPECT_EQ(convert<float>(convert<Float8E5M2>(1e9F)), kInfinity);
  EXPECT_EQ(convert<float>(convert<Float8E4M3>(-kInfinity)), -448);
  EXPECT_EQ(convert<std::int64_t>(kInfinity), std::numeric_limits<std::int64_t>::max());
  EXPECT_EQ(convert<std::int8_t>(-kInfinity), -128);
  EXPECT_EQ(convert<std::uint8_t>(-3.0), 0);
  EXPECT_EQ(convert<std::int32_t>(std::nan("")), 0);
  EXPECT_EQ(fill_element<Bool>(-kInfinity).bits, 0);
}

TEST(Numeric, ReducesAndScales) {
  EXPECT_EQ(combine<std::int8_t>(Reduction::kSum, 127, 1), -128);
  EXPECT_TRUE(std::isnan(combine(Reduction::kMax, std::nanf(""), 1.0F)));
  EXPECT_TRUE(std::isnan(combine(Reduction::kMin, 1.0F, std::nanf(""))));
  EXPECT_EQ(combine(Reduction::kSum, Bool{255}, Bool{1}).bits, 1);
  EXPECT_EQ(combine(Reduction::kProd, Bool{0}, Bool{1}).bits, 0);
  EXPECT_EQ(scale<std::int64_t>((1LL << 60) + 2, 1, 2), (1LL << 59) + 1);
  EXPECT_EQ(scale<std::int32_t>(-7, 1, 2), -3);
}

}  // namespace
}  // namespace meshwright
