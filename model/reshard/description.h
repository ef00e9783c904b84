#pragma once

#include "model/base/record.h"

namespace meshwright {

struct ReshardDescription {
  std::string src;
  std::string dst;
  std::string strategy;
  std::int64_t lower_bound_bytes = 0;  // that must reach the busiest rank
  std::int64_t scratch_bytes = 0;      // on the fullest rank
  /// The strategies that `auto` compared.
  Named<double> strategy_times_s;
  std::vector<std::string> notes;

  static void fields(auto& self, auto&& f) {
    f("src", self.src);
    f("dst", self.dst);
    f("strategy", self.strategy);
    f("lower_bound_bytes", self.lower_bound_bytes);
    f("scratch_bytes", self.scratch_bytes);
    f("strategy_times_s", self.strategy_times_s, kIfAny);
    f("notes", self.notes, kIfAny);
  }
};

}  // namespace meshwright
