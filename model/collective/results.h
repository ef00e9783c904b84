#pragma once

#include <cstdint>

#include "model/collective/collective_job.h"
#include "model/plan/trace.h"

/// A collective job's `results`: a row a size, in the same form whether simulated, executed or imported.
namespace meshwright {

/// {op, bytes, time_s, algbw, busbw}, with bandwidths in bytes a second.
Value result_row(CollectiveOp op, Rank ranks, std::int64_t bytes, double seconds);

/// The rows of a collective job's plan that ran. Like nccl-tests, each takes the mean over ranks.
Value measured_results(const Plan& plan, const Trace& trace);

}  // namespace meshwright
