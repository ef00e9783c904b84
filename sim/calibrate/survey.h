#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "model/cluster/cluster.h"
#include "model/plan/plan.h"
#include "model/plan/trace.h"
#include "sim/calibrate/cluster_fit.h"

namespace meshwright {

/// The ranks to measure, which fill their hosts in order.
struct Machines {
  struct Timing {
    double seconds = 0;  // of the median step
    Trace trace;         // of that step
    double quick_s = 0;  // the lower quartile of the steps, which other work on the machines moves less
  };

  int hosts = 1;
  int ranks_per_host = 1;
  /// Runs so many steps of a plan on the first ranks, after an untimed one.
  std::function<Timing(const Plan& plan, int steps)> run;
  std::function<void(const std::string&)> progress = [](const std::string&) {};

  Rank ranks() const { return hosts * ranks_per_host; }
  /// The back end has the kernels of an MoE layer.
  bool runs_experts = false;
};

struct SurveyOptions {
  /// About how long to measure for. Less makes every probe smaller.
  double seconds = 60;
  bool kernels = true;
};

struct Survey {
  /// Every key of the measured cluster.
  Value description;
  std::vector<MeasuredSweep> sweeps;
  /// Of the library's constants to those sweeps; empty with one rank.
  Calibration fit;
  std::vector<std::string> notes;
  /// What was measured, for the caller to fill.
  std::string subject;
};

/// Measures copies, launches, links, collectives and kernels, and lays the results over `start`'s keys.
Survey survey_machines(const Value& start, const Machines& machines, const SurveyOptions& options = {});

}  // namespace meshwright
