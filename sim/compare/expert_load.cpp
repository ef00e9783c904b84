#include "sim/compare/expert_load.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "sim/store/run_summary.h"

namespace meshwright {

void note_expert_load(const RunRecord& run, Comparison& comparison) {
  constexpr double kWorthSaying = 1.05;
  const RunSummary summary = read_summary(run);
  const std::vector<double>& tokens = summary.expert_tokens;
  if (tokens.empty()) return;
  const auto fullest = std::ranges::max_element(tokens);
  comparison.fullest_rank = static_cast<Rank>(fullest - tokens.begin());
  comparison.imbalance = summary.imbalance.value_or(1);
  if (*comparison.imbalance < kWorthSaying) return;
  comparison.cause += fmt::format(
      " The router is uneven: the experts of rank {} got {:.0f} tokens a layer and microbatch, where the mean is "
      "{:.0f}. "
      "moe.imbalance={:.2f} predicts with that.",
      *comparison.fullest_rank, *fullest,
      std::accumulate(tokens.begin(), tokens.end(), 0.0) / static_cast<double>(tokens.size()), *comparison.imbalance);
}

}  // namespace meshwright
