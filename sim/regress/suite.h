#pragma once

#include <string>
#include <vector>

#include "model/base/value.h"

namespace meshwright {

/// One job of a suite, with a sweep's values filled in.
struct SuiteCase {
  std::string name;
  Value job;
  double tolerance = 0;
};

struct Suite {
  std::string name;
  bool measure = true;
  /// A job that looks slow is measured up to this many times, and fails only if it is slow every time.
  int attempts = 3;
  std::vector<SuiteCase> cases;
};

/// `path` is a file or the name of a bundled suite. Each override, key=value, sets one of the suite's own keys or
/// else that key of every job.
Suite read_suite(const std::string& path, const std::vector<std::string>& overrides = {});

}  // namespace meshwright
