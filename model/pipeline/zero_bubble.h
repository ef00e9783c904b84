#pragma once

#include "model/pipeline/generators.h"

/// The schedules that depend on the times. Each tries orders of forwards and input gradients, fits the weight
/// gradients into their gaps, and keeps the one whose idlest rank idles least.
namespace meshwright {

/// `limit` is counted as peak_activations is, and must be at least 1.
Schedule automatic_schedule(const PipelineShape& shape, double limit, const ActionTimes& times, CancelToken cancel);
Schedule zero_bubble_v_schedule(const PipelineShape& shape, const ActionTimes& times, CancelToken cancel);

}  // namespace meshwright
