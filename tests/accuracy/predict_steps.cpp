// Reads a training job a line, as JSON. For each it prints what `meshwright sim` gives as time_s, stage_peak_bytes[0]
// and spare_bytes, without the explanations that take most of that command's time. With "memory " before the job, the
// time is left at 0.
#include <fmt/core.h>

#include <iostream>

#include "model/base/document.h"
#include "model/training/footprint.h"
#include "model/training/planner.h"
#include "sim/engine/simulate.h"
#include "sim/predict/planning.h"

namespace meshwright {
namespace {

std::string answer(std::string_view line) {
  constexpr std::string_view kMemoryOnly = "memory ";
  const bool timed = !line.starts_with(kMemoryOnly);
  const Value document = parse_json(line.substr(timed ? 0 : kMemoryOnly.size()), {"standard input"});
  const Cluster cluster = cluster_of_job(document, false);
  TrainJob job = read_train_job(Field(document), false);
  job.bind_tensors = false;
  const Plan plan = plan_training(job, {cluster, SimulatedCost(cluster)});
  const TrainingFootprint footprint = training_footprint(plan, cluster);
  return fmt::format("{} {} {}\n", timed ? simulate_seconds(plan, cluster) : 0.0, footprint.reserved.front(),
                     footprint.spare_bytes);
}

}  // namespace
}  // namespace meshwright

int main() try {
  for (std::string line; std::getline(std::cin, line);) std::cout << meshwright::answer(line);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
