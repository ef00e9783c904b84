#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/plan/op.h"

namespace meshwright {

/// Why a step takes as long as it does. A rank or link stands for its class of equivalent ones.
struct Explanation {
  /// An op's time on the critical path. For communication, that starts when its last peer has come.
  struct Stretch {
    Rank rank = 0;
    OpIndex op = 0;  // a flat index
    double start_s = 0;
    double end_s = 0;
  };

  struct Part {
    /// As in RankTime, or "launch" for the time before the host issued the path's first op.
    std::string name;
    double seconds = 0;
  };

  /// Ops of one group and kind that ran with the same algorithm against the same kind of limit.
  struct Communication {
    std::string group;
    std::string op;
    std::string algorithm;
    /// What held back the longest of them: "latency", "the algorithm's own rate", or a link's name.
    std::string limit;
    bool contended = false;  // other traffic took some of that link
    std::int64_t count = 0;  // over one rank of each class
    std::int64_t bytes = 0;  // of the longest
    double longest_s = 0;
    double total_s = 0;
    double critical_s = 0;  // on the critical path
  };

  struct Link {
    std::string name;
    std::string kind;
    std::int32_t alike = 1;  // links with this same load, itself included
    double capacity = 0;
    double bytes = 0;  // protocol overhead included
    /// The share of its capacity in use during each interval of `bin_s`. The last one ends with the step.
    std::vector<float> load;
  };

  /// One sentence.
  std::string bottleneck;
  /// In time order. Each stretch starts where the one before it ends, and the last ends the step.
  std::vector<Stretch> critical_path;
  /// Longest first. They sum to the step.
  std::vector<Part> critical_parts;
  /// Most time on the critical path first.
  std::vector<Communication> communications;
  /// Those that carried anything, busiest first.
  std::vector<Link> links;
  double bin_s = 0;
};

}  // namespace meshwright
