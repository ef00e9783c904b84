#pragma once

#include "sim/predict/prediction.h"
#include "sim/store/run_record.h"

namespace meshwright {

/// Adds `results`, a row a size. A job of one size also gets that row's algbw, busbw, algorithm and limit.
void summarize_collective(const Plan& plan, const Cluster& cluster, Prediction& prediction);

/// The measured `results` of a collective job, each with its predicted_time_s, algorithm and limit on the cluster.
/// Rows of no bytes are left out.
Value beside_predictions(const Value& job, const Value& results, const Cluster& cluster);
/// The same for an executed or imported collective run, on the cluster that its job names, or that it was stored
/// with. Throws InputError if the log that it came from did not give the op and ranks.
Value beside_predictions(const RunRecord& run);

}  // namespace meshwright
