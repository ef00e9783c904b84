#include "sim/calibrate/switch_fit.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace meshwright {
namespace {

// A flat network's shifts differ by this much from noise alone.
constexpr double kNoise = 0.15;

// The most flows of a shift that leave one leaf.
int crossings(int hosts, int per_leaf) {
  std::vector<int> leaving(hosts / per_leaf + 1);
  for (int host = 0; host < hosts; ++host) {
    if ((host + hosts / 2) % hosts / per_leaf != host / per_leaf) ++leaving[host / per_leaf];
  }
  return *std::max_element(leaving.begin(), leaving.end());
}

double misfit(const std::vector<ShiftRate>& rates, const Leaves& leaves) {
  double sum = 0;
  for (const auto& [hosts, rate] : rates) {
    const int flows = crossings(hosts, leaves.hosts);
    const double own_link = rates.front().bytes_per_second;
    sum += std::abs(std::log((flows == 0 ? own_link : std::min(own_link, leaves.uplink / flows)) / rate));
  }
  return sum;
}

}  // namespace

std::optional<Leaves> fit_leaves(const std::vector<ShiftRate>& rates) {
  const ShiftRate& widest = rates.back();
  if (widest.bytes_per_second > (1 - kNoise) * rates.front().bytes_per_second) return std::nullopt;
  std::optional<Leaves> best;
  double least = misfit(rates, {widest.hosts, 0}) - kNoise;
  for (int per_leaf = 2; per_leaf < widest.hosts; ++per_leaf) {
    const Leaves leaves{per_leaf, widest.bytes_per_second * crossings(widest.hosts, per_leaf)};
    // Of two sizes that explain as much, the one that leaves no switch part full is likelier.
    const double error = misfit(rates, leaves) + (widest.hosts % per_leaf == 0 ? 0 : kNoise / 2);
    if (error < least) std::tie(least, best) = std::pair(error, leaves);
  }
  return best;
}

}  // namespace meshwright
