#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "model/base/record.h"

namespace meshwright {

struct Cluster;
struct TrainJob;

/// What makes two jobs alike, as far as the error of their predictions goes.
struct Traits {
  /// These three are its class.
  std::string framework;
  std::string generation;
  bool moe = false;
  /// Such as "LoRA" and "precision mxfp8".
  std::vector<std::string> features;

  static void fields(auto& self, auto&& f) {
    f("framework", self.framework);
    f("generation", self.generation);
    f("moe", self.moe);
    f("features", self.features);
  }
};

Traits traits_of(const TrainJob& job, const Cluster& cluster);

/// How far a real run may be from a prediction. About nine in ten lie within a factor of 1 + the error, either way.
struct Uncertainty {
  double time_error = 0;
  double memory_error = 0;
  /// The share of the predicted peak that nine runs in ten do not exceed it by.
  double headroom = 0;
  /// Two layouts of one job err alike, so a lead of more than this share already tells them apart.
  double margin = 0;
  /// Where the errors come from, as a sentence.
  std::string basis;

  static void fields(auto& self, auto&& f) {
    f("time_error", self.time_error);
    f("memory_error", self.memory_error);
    f("headroom", self.headroom);
    f("margin", self.margin);
    f("basis", self.basis);
  }
};

/// Low and high.
template <typename Number>
std::vector<Number> range_around(Number predicted, double error) {
  const auto value = static_cast<double>(predicted);
  return {static_cast<Number>(value / (1 + error)), static_cast<Number>(std::min(value * (1 + error), 0x1p62))};
}

/// From the errors on published runs of the job's class that were left out of the fit, or from those of a calibrated
/// profile. It is wider for each thing about the job that none of those runs had.
Uncertainty uncertainty_of(const TrainJob& job, const Cluster& cluster);

}  // namespace meshwright
