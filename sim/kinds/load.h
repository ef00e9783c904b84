#pragma once

#include "model/checkpoint/load/description.h"

namespace meshwright {

struct LoadPrediction {
  double read_bytes_per_s = 0;  // over all ranks

  static void fields(auto& self, auto&& f) { f("read_bytes_per_s", self.read_bytes_per_s); }
};

}  // namespace meshwright
