#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>

#include "model/base/files.h"
#include "tests/fuzz/targets.h"
#include "tests/support/property.h"

namespace meshwright::testing {
namespace {

namespace fs = std::filesystem;

TEST(Fuzz, EveryTargetHasSeedsThatItAccepts) {
  for (const FuzzTarget& target : fuzz_targets()) {
    EXPECT_TRUE(std::any_of(target.seeds.begin(), target.seeds.end(), [&](const auto& seed) {
      return accepts(target, seed);
    })) << target.name;
  }
}

TEST(Fuzz, DamagedSeedsAreReadOrRefused) {
  for (const FuzzTarget& target : fuzz_targets()) {
    SCOPED_TRACE(target.name);
    for_all(40, [&](Random& random) {
      std::string input = random.pick(target.seeds);
      const int at = random.between(0, static_cast<int>(input.size()) - 1);
      input[at] = static_cast<char>(random.between(0, 255));
      if (random.chance(0.2)) input.resize(at);
      EXPECT_NO_THROW(accepts(target, input));
    });
  }
}

// An input that once broke a target is kept as tests/fuzz/findings/TARGET/CAUSE.
TEST(Fuzz, FindingsStayFixed) {
  for (const FuzzTarget& target : fuzz_targets()) {
    std::error_code none_yet;
    for (const auto& finding : fs::directory_iterator("tests/fuzz/findings/" + target.name, none_yet)) {
      EXPECT_NO_THROW(accepts(target, read_file(finding.path()))) << finding.path();
    }
  }
}

}  // namespace
}  // namespace meshwright::testing
