#include <gtest/gtest.h>

#include <cstring>

#include "tests/exec/conformance/rig.h"

namespace meshwright::testing {
namespace {

// Rows of an odd width go byte by byte, and the whole in wide units. Past 2^31 a 32-bit index would wrap in either.
TEST(Large, ACopyOfMoreThanTwoBillionElements) {
  if (std::getenv("CONFORMANCE_LARGE") == nullptr) GTEST_SKIP() << "it takes 4 GiB; set CONFORMANCE_LARGE=1";
  constexpr std::int64_t kWidth = (1 << 20) + 1, kRows = 2064, kCount = kWidth * kRows;
  static_assert(kCount > std::int64_t{1} << 31 && kCount % 16 == 0);
  const Rig rig(0, 1, 600);
  // Row r is this from element r on.
  std::vector<char> pattern(kWidth + kRows);
  for (std::size_t i = 0; i < pattern.size(); ++i) pattern[i] = static_cast<char>(i * i / 7 % 251 + 1);
  const auto bytes = [&](std::int64_t count) {
    void* memory = nullptr;
    must(rig.backend.allocate(rig.context, MW_DEVICE, count, &memory));
    return Tensor{static_cast<char*>(memory), count, MW_INT8};
  };
  const Tensor source = bytes(std::ssize(pattern)), spread = bytes(kCount), copied = bytes(kCount);
  must(rig.backend.upload(rig.context, source.data, pattern.data(), source.count));
  const MwAxis rows{kRows, 1, kWidth};
  const std::vector<MwMove> moves{{source.data, spread.data, kWidth, &rows, 1}};
  rig.launch(plain_copy(moves, source, spread), rig.stream);
  rig.copy(spread, copied, rig.stream);
  rig.finish(rig.stream);
  std::vector<char> got(kWidth);
  for (std::int64_t row = 0; row < kRows; ++row) {
    must(rig.backend.download(rig.context, got.data(), copied.data + row * kWidth, kWidth));
    ASSERT_EQ(std::memcmp(got.data(), pattern.data() + row, kWidth), 0) << "row " << row;
  }
}

}  // namespace
}  // namespace meshwright::testing
