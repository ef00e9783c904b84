#include <fmt/core.h>

#include <cstdlib>

#include "model/base/files.h"
#include "tests/fuzz/targets.h"

// libFuzzer's entry points, for the target that $FUZZ_TARGET names. Without that, the program lists the targets.
namespace {

meshwright::testing::FuzzTarget chosen;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char *name = std::getenv("FUZZ_TARGET"), *corpus = std::getenv("FUZZ_CORPUS");
  for (const auto& target : meshwright::testing::fuzz_targets()) {
    if (name == nullptr) fmt::print("{}\n", target.name);
    if (name != nullptr && target.name == name) chosen = target;
  }
  if (name == nullptr) std::exit(0);
  if (!chosen.read) {
    fmt::print(stderr, "there is no target {}\n", name);
    std::exit(2);
  }
  for (std::size_t i = 0; corpus != nullptr && i < chosen.seeds.size(); ++i) {
    meshwright::write_file(fmt::format("{}/seed-{}", corpus, i), chosen.seeds[i]);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  meshwright::testing::accepts(chosen, {reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
