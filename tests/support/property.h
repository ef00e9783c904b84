#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <random>
#include <string>

namespace meshwright::testing {

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  /// Both ends included. The same on every standard library.
  int between(int least, int most) { return least + static_cast<int>(engine_() % (most - least + 1)); }
  double unit() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }
  bool chance(double probability = 0.5) { return unit() < probability; }
  template <typename List>
  const auto& pick(const List& list) {
    return list[between(0, static_cast<int>(std::size(list)) - 1)];
  }
  std::mt19937_64& engine() { return engine_; }

 private:
  std::mt19937_64 engine_;
};

/// Checks a property on seeded cases, stopping at the first that fails and naming its seed. MESHWRIGHT_CASES
/// multiplies their number.
template <typename Property>
void for_all(int cases, Property&& property) {
  const char* factor = std::getenv("MESHWRIGHT_CASES");
  cases *= factor != nullptr ? std::stoi(factor) : 1;
  for (int seed = 0; seed < cases && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Random random(seed);
    property(random);
  }
}

}  // namespace meshwright::testing
