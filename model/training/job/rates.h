#pragma once

#include <span>
#include <string_view>

#include "model/base/field.h"

namespace meshwright {

/// The speeds of a framework's host code and of its own communication kernels. The defaults add nothing.
struct FrameworkRates {
  /// How long the device idles while the host reads an MoE layer's token counts and resumes launching.
  double count_wait_s = 0;
  /// The share of a link's speed for sends that the dispatch kernels of DeepEP and HybridEP reach.
  double dispatch_efficiency = 1;
  /// Of a calibrated profile: the relative errors that nine in ten of its runs stayed within when left out of the fit.
  /// Above 0, they set the ranges of an answer.
  double time_error = 0, memory_error = 0;
};

/// A key of a profile.
struct RateKey {
  std::string_view key;
  double FrameworkRates::*member;
  bool seconds = false;
  double least = 0, most = 60;
};
std::span<const RateKey> rate_keys();

/// `base`, with those keys that the profile gives.
FrameworkRates read_rates(const Field& profile, FrameworkRates base);

}  // namespace meshwright
