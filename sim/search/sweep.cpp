#include <algorithm>

#include "model/job/job.h"
#include "sim/search/choices.h"
#include "sim/search/search.h"

namespace meshwright {
namespace {

constexpr std::size_t kMostSearches = 256;

/// An absent key is one choice.
std::vector<Field> listed(const Field& field) {
  if (!field) return {field};
  if (field.items().empty()) field.fail("an empty list leaves nothing to choose");
  return field.items();
}

}  // namespace

std::vector<Value> sweep_jobs(const Value& job) {
  const Field given(job), prices = given["budget"]["gpu_hour_price"];
  const std::vector<Field> clusters = listed(given["cluster"]), counts = listed(given["gpus"]);
  if (clusters.size() * counts.size() > kMostSearches)
    given["gpus"].fail("with the clusters, that is {} searches; the limit is {}", clusters.size() * counts.size(),
                       kMostSearches);
  if (prices.value().is_list() && prices.value().size() != clusters.size())
    prices.fail("give one price, or one for each of the {} clusters", clusters.size());
  std::int64_t most = 0;
  for (const Field& count : counts) most = std::max(most, count.integer_or(0, 1, search::kMostGpus));

  std::vector<Value> jobs;
  for (std::size_t cluster = 0; cluster < clusters.size(); ++cluster) {
    for (const Field& count : counts) {
      Value& one = jobs.emplace_back(job);
      if (clusters[cluster]) one.set("cluster", clusters[cluster].value());
      if (count) one.set("gpus", count.value());
      if (prices.value().is_list()) set_dotted_key(one, "budget.gpu_hour_price", prices.value().items()[cluster]);
      // Times compare only at one global batch.
      if (counts.size() > 1 && !given["batch"]["global"]) set_dotted_key(one, "batch.global", most);
    }
  }
  return jobs;
}

}  // namespace meshwright
