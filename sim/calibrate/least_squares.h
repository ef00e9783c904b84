#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "model/base/error.h"

namespace meshwright {

/// A positive number to be fitted.
struct Unknown {
  double start = 1;
  /// How far the truth may be from the start, as the natural logarithm of a factor. What the measurements do not
  /// decide stays near the start.
  double spread = 1;
  double least = 0;
  double most = 1e300;
};

/// log(predicted / measured) for each measurement, given a value for each unknown.
using LogErrors = std::function<std::vector<double>(std::span<const double> values)>;

/// Levenberg-Marquardt on the logarithms, from a few seeded starts. Errors past a few percent count linearly, so that
/// outliers do not steer it. An unknown that changes no prediction keeps its start exactly. Deterministic.
std::vector<double> fit_unknowns(const std::vector<Unknown>& unknowns, const LogErrors& errors,
                                 CancelToken cancel = {});

/// One descent, from values that a like fit found. It is for losses with one valley, and takes a fraction of the time.
std::vector<double> refit_unknowns(const std::vector<Unknown>& unknowns, const LogErrors& errors,
                                   std::span<const double> from, CancelToken cancel = {});

/// What those two minimise: twice the negative logarithm of the values' probability, up to a constant.
double loss_at(const std::vector<Unknown>& unknowns, std::span<const double> log_errors,
               std::span<const double> values);

/// Of absolute relative errors.
struct ErrorSummary {
  std::size_t count = 0;
  double median = 0, p90 = 0, worst = 0;

  static void fields(auto& self, auto&& f) {
    f("count", self.count);
    f("median", self.median);
    f("p90", self.p90);
    f("worst", self.worst);
  }
};

ErrorSummary summarize_errors(std::span<const double> log_errors);
/// Why a fit with these errors is not to be trusted; empty if it is. `what` was fitted, such as "the sweeps".
std::string why_poor(const ErrorSummary& fitted, const ErrorSummary& left_out, std::string_view what);

}  // namespace meshwright
