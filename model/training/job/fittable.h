#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace meshwright {

struct Framework;

/// A number of a framework's profile that `calibrate` may fit to a user's runs, and what is believed of it beforehand.
struct FittableKey {
  enum class Unit : std::uint8_t { kFactor, kSeconds };

  std::string_view key;
  double (*of)(const Framework& profile);
  Unit unit = Unit::kFactor;
  /// The prior is normal in log(value + offset), around the base profile's, with this deviation. The offset lets a
  /// number that is zero in the base profile grow, and is about the least value that matters.
  double spread = 1;
  double offset = 0;
  double least = 0, most = 1000;
  bool sets_memory = false;  // else time
};

std::span<const FittableKey> fittable_keys();

/// A behaviour that shows in step times, and that `calibrate` may change where the runs call for it.
struct FittableChoice {
  std::string_view key;
  int (*of)(const Framework& profile);  // an index into `options`
  /// Each as the keys of a profile, in YAML.
  std::vector<std::string_view> options;
};

const std::vector<FittableChoice>& fittable_choices();

}  // namespace meshwright
