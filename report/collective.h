#pragma once

#include "report/job.h"
#include "sim/kinds/collective.h"

namespace meshwright::report {

/// A job's `results` in nccl-tests' columns and units, with the predicted time, algorithm and limit if given.
std::string results_table(const std::vector<CollectiveResult>& results);

std::string collective_sim_report(const Planned& planned, const Prediction& prediction);

}  // namespace meshwright::report
