#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace meshwright::testing {

/// A reader of other people's bytes. It may throw InputError; anything else that it does wrong is a finding.
struct FuzzTarget {
  std::string name;
  std::function<void(std::string_view)> read;
  /// Sound inputs to start from.
  std::vector<std::string> seeds;
};

/// Call it in the repository's root.
std::vector<FuzzTarget> fuzz_targets();

/// False if the target refused the input.
bool accepts(const FuzzTarget& target, std::string_view input);

}  // namespace meshwright::testing
