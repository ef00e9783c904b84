#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/base/record.h"
#include "sim/calibrate/least_squares.h"
#include "sim/calibrate/measured_job.h"

namespace meshwright {

/// One measured figure, the step's time or the peak memory, over all the runs that have it.
struct FittedFigure {
  struct Run {
    std::string origin;
    double measured = 0, before = 0, after = 0;
    /// What a fit to the other runs predicts for it.
    std::optional<double> left_out;

    static void fields(auto& self, auto&& f) {
      f("origin", self.origin);
      f("measured", self.measured);
      f("before", self.before);
      f("after", self.after);
      f("left_out", self.left_out, kOrNull);
    }
  };

  std::vector<Run> runs;
  ErrorSummary before, after;
  std::optional<ErrorSummary> left_out;

  static void fields(auto& self, auto&& f) {
    f("runs", self.runs);
    f("before", self.before);
    f("after", self.after);
    f("left_out", self.left_out, kOrNull);
  }
};

struct ProfileFit {
  struct Change {
    std::string key;
    Value before, after;  // as a profile spells them

    static void fields(auto& self, auto&& f) {
      f("key", self.key);
      f("before", self.before);
      f("after", self.after);
    }
  };

  Value profile;  // the keys of a framework's file
  std::vector<Change> changes;
  std::optional<FittedFigure> time, memory;
  /// Why the profile should not be trusted; empty for a good fit.
  std::string poor;
  std::vector<std::string> notes;

  static void fields(auto& self, auto&& f) {
    f("profile", self.profile);
    f("changes", self.changes);
    f("time", self.time);
    f("memory", self.memory);
  }
};

struct ProfileFitOptions {
  /// Globs of the keys to fit; none for all of fittable_keys().
  std::vector<std::string> keys;
  CancelToken cancel;
  std::function<void(std::string_view)> progress;
};

/// Fits a framework's profile to runs of it, from the profile that their jobs name. Deterministic.
ProfileFit fit_profile(const std::vector<MeasuredJob>& jobs, const ProfileFitOptions& options = {});

}  // namespace meshwright
