#pragma once

#include <string>
#include <utility>
#include <vector>

#include "model/base/field.h"

namespace meshwright {

/// A job's `rename`: patterns to new names. Each `*` of a new name stands for what the same `*` of its pattern
/// matched. The first pattern that matches wins, and a name that none matches stays.
class Renamer {
 public:
  explicit Renamer(const Field& rules);

  std::string operator()(const std::string& name) const;

 private:
  using Parts = std::vector<std::string>;  // between the stars

  std::vector<std::pair<Parts, Parts>> rules_;
};

}  // namespace meshwright
