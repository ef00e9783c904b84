#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/cluster/cluster.h"
#include "sim/compare/step_parts.h"

namespace meshwright {

/// From one step's time to another's, in parts that sum. Times are a rank's, as the mean over the second run's ranks.
struct Walk {
  struct Part {
    std::string name;
    double first_s = 0, second_s = 0;
    double change_s = 0;

    static void fields(auto& self, auto&& f) {
      f("name", self.name);
      f("first_s", self.first_s);
      f("second_s", self.second_s);
      f("change_s", self.change_s);
    }
  };

  double first_s = 0, second_s = 0;
  std::vector<Part> parts;
  /// The part that is most to blame; empty if the two agree.
  std::string blamed;
  std::optional<Rank> slow_rank;
  std::string slow_host;
  std::string cause;
  /// What to try, and what the second step would lose if that part took as long as in the first.
  std::string advice;
  double gain_s = 0;
  std::vector<std::string> notes;

  static void fields(auto& self, auto&& f) {
    f("parts", self.parts);
    f("blamed", self.blamed);
    f("advice", self.advice);
    f("gain_s", self.gain_s);
    f("notes", self.notes);
  }
};

/// `plan` is the one that either timeline comes from, or null. `cluster`, if not null, is that of the second run.
Walk walk_between(const Timeline& first, const Timeline& second, const Plan* plan = nullptr,
                  const Cluster* cluster = nullptr);

/// The first timeline's parts for each rank of the second.
std::vector<RankParts> parts_at_ranks_of(const Timeline& first, const Timeline& second, const PartNames& names);

}  // namespace meshwright
