#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/cluster/cluster.h"
#include "sim/compare/step_parts.h"

namespace meshwright {

/// A trace's calls of one op in one kind of group, with sizes within a factor of two. Its figures are those of the
/// median call, less what that waited for traced peers.
struct CollectiveSpeed {
  std::string name;  // of its part of the step
  std::string op;
  std::optional<std::int64_t> ranks;
  std::optional<std::int64_t> bytes;
  double calls = 0;  // of a rank in a step
  double time_s = 0;
  double best_time_s = 0;  // the quickest call's, scaled to this size
  std::optional<double> busbw;
  /// What the cluster should give, with nothing else on its links.
  std::optional<double> expected_time_s, expected_busbw;

  static void fields(auto& self, auto&& f) {
    f("name", self.name);
    f("op", self.op);
    f("ranks", self.ranks, kOrNull);
    f("bytes", self.bytes, kOrNull);
    f("calls", self.calls);
    f("time_s", self.time_s);
    f("best_time_s", self.best_time_s);
    f("busbw", self.busbw, kOrNull);
    f("expected_time_s", self.expected_time_s, kOrNull);
    f("expected_busbw", self.expected_busbw, kOrNull);
  }
};

/// Those that take longest in all come first. A call whose group is unknown is taken to be among all ranks. The
/// cluster may be null.
std::vector<CollectiveSpeed> collective_speeds(const Timeline& timeline, const PartNames& names,
                                               const Cluster* cluster);

}  // namespace meshwright
