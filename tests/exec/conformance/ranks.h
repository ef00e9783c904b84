#pragma once

#include <functional>

#include "tests/exec/conformance/rig.h"

namespace meshwright::testing {

class Rank : public Rig {
 public:
  Rank(int rank, int ranks, double timeout_s, std::string folder);

  /// Null if this rank is not in the list.
  MwCommunicator* join(const std::vector<std::int32_t>& members);

  const int number;

 private:
  std::string folder_;
  int meetings_ = 0;
};

/// Runs the current test again in a process for each rank, where the body is called. They meet through files.
void on_ranks(int ranks, const std::function<void(Rank&)>& body, double timeout_s = 60);

}  // namespace meshwright::testing
