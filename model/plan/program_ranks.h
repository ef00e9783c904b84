#pragma once

#include <vector>

#include "model/plan/plan.h"

namespace meshwright {

/// For each program, the ranks that run it, rising.
inline std::vector<std::vector<Rank>> ranks_by_program(const Plan& plan) {
  std::vector<std::vector<Rank>> ranks(plan.programs.size());
  for (Rank rank = 0; rank < plan.ranks(); ++rank) ranks[plan.program_of_rank[rank]].push_back(rank);
  return ranks;
}

}  // namespace meshwright
