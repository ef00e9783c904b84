#pragma once

#include "model/links/links.h"

namespace meshwright {

/// Of a prediction or of a real run.
struct LinkFigures {
  std::vector<LinkTime> link_times;  // the slowest first

  static void fields(auto& self, auto&& f) { f("link_times", self.link_times); }
};

}  // namespace meshwright
