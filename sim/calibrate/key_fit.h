#pragma once

#include <functional>
#include <vector>

#include "model/training/job/fittable.h"
#include "sim/calibrate/least_squares.h"
#include "sim/calibrate/measured_job.h"
#include "sim/calibrate/response.h"

namespace meshwright {

/// The keys that one fit may change: those that set time, or those that set memory.
struct KeySet {
  bool memory = false;
  std::vector<const FittableKey*> numbers;
  std::vector<const FittableChoice*> choices;
  /// Keys that are settled already.
  Value fixed = Value::map();

  /// Each number plus its offset, and then the index of each choice.
  using Point = std::vector<double>;
  Point point_of(const Framework& profile) const;
  /// The keys of a profile that take `base` to `point`.
  Value keys_at(const Point& point, const Point& base) const;
};

/// Fits the keys to runs, with priors around one profile.
class KeyFit {
 public:
  using Point = KeySet::Point;
  struct Solution {
    Point point;
    double loss = 0;
  };

  /// The keys and the runs must outlive it. `base` is the runs' own profile.
  KeyFit(const KeySet& keys, std::vector<const JobModel*> runs, Point base, Point prior, CancelToken cancel);

  /// Solves on responses, and simulates them again around each solution, until the two agree.
  Solution fit(const std::function<void()>& on_round);
  /// After `fit`: a solution that knows only those runs' measurements.
  Solution solve(const std::function<bool(std::size_t)>& counts) const;

  std::vector<Response::Figures> simulate(const Point& point) const;
  /// How far a number lies from its prior, in deviations.
  double deviations(std::size_t number, const Point& point) const;

 private:
  void sample_around(const Point& centre, const std::vector<Response::Figures>& figures, bool far);
  void add_errors(std::size_t run, const Response::Figures& predicted, std::vector<double>& errors) const;
  double loss_of(const Point& point, const std::vector<double>& errors) const;
  bool moves_any(std::size_t unknown, const std::function<bool(std::size_t)>& counts) const;

  const KeySet* keys_;
  std::vector<const JobModel*> runs_;
  Point base_, prior_;
  CancelToken cancel_;
  std::vector<Unknown> unknowns_;
  std::vector<Response> responses_;
  std::vector<std::vector<char>> moves_;  // by run and unknown, whether that changes it at all
};

/// Calls `work` on each index below `count`, on all cores.
void in_parallel(std::size_t count, CancelToken cancel, const std::function<void(std::size_t)>& work);

}  // namespace meshwright
