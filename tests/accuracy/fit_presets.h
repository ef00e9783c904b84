#pragma once

#include "model/base/value.h"

/// What the scripts of scripts/accuracy ask of the simulator and its solver. Each takes a request and gives an answer.
namespace meshwright::fitting {

/// Takes {start: the `nccl` key to start from, keys, sweeps: as in data/measurements, each with its `cluster`}. Gives
/// {changes: the constants that moved, left_out: [{sweep, measured_s, predicted_s}] for sizes that a second fit
/// lacked}.
Value fit_library(const Value& request);

/// Takes {job: a collective one}. Gives {time_s}, for each of its sizes.
Value predict_sweep(const Value& request);

/// Takes {job, variants: [keys to merge into it], timed, quick}. Gives {predictions: [{time_s, peak_bytes,
/// spare_bytes}]}, one for each variant, or without any, {traits}. A quick time is extrapolated from two steps of few
/// microbatches.
Value predict_steps(const Value& request);

/// Fits unknowns to runs whose predictions are known at one point, with their slopes there. Takes
///   unknowns: [{at, prior, spread, least, most}]
///   runs: [{error, slopes: [[unknown, slope]]}]; a slope is the share of the prediction that scales with the unknown,
///         or if negative, with its inverse
///   terms: [{runs: [[run, weight]], unknowns: [[unknown, weight]], only_below}]; each a sum of logarithms to bring to
///   0 folds: [[run]]
/// Gives {values, errors, without: [{values, errors}]}: the fit to all, and without each fold, with that fold's errors.
Value fit_slopes(const Value& request);

}  // namespace meshwright::fitting
