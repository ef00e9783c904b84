#pragma once

#include <chrono>
#include <limits>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "sim/search/search.h"
#include "sim/search/space.h"

namespace meshwright::search {

/// A layout of the space, as planned and simulated.
/// Layouts of one job that fit, by their keys.
using Simulations = std::map<std::string, FoundLayout>;

struct Trial {
  const Candidate* candidate = nullptr;
  FoundLayout layout;
};

/// Branch and bound over a space. Each layout gets its close bound, its plan and its simulation only when the step
/// before leaves it a chance, and what has been worked out serves later questions.
class Ranking {
 public:
  /// It takes layouts from `simulations` rather than simulate them again, and adds its own.
  Ranking(const LayoutSpace& space, const SearchOptions& options, Simulations& simulations);

  /// The `count` fastest of those that fit with a peak of at most `most_bytes`, in a time of at most `most_s`.
  std::vector<Trial> fastest(int count, double most_bytes = kAny, double most_s = kAny);
  /// The layout with the smallest peak, of the few hundred whose bounds on it are least.
  std::optional<Trial> smallest();

  std::int64_t covered() const { return covered_; }
  std::int64_t simulated() const { return simulated_; }
  /// The layouts that could not be planned or simulated for a limit or for one of the job's keys, and the first's
  /// cause.
  std::int64_t dropped() const { return std::ssize(dropped_); }
  std::string first_cause() const { return dropped_.empty() ? "" : dropped_.begin()->second; }

 private:
  static constexpr double kAny = std::numeric_limits<double>::infinity();

  struct Known {
    std::optional<Bound> bound;
    std::optional<double> time_s;
    /// Once planned. It is infinite if the layout cannot be planned or does not fit.
    std::optional<double> peak_bytes;
  };
  struct Question;

  /// Runs `work`, unless that or the layout proves to be out of reach. Any other error is a fault of ours, and goes on.
  template <typename Work>
  void attempt(std::size_t index, const Work& work);
  void examine(std::size_t index, Question& question);
  void note(std::size_t index, Question& question, std::optional<FoundLayout> fresh);
  Trial trial_of(std::size_t index) const;
  void report(bool now);

  const LayoutSpace& space_;
  const SearchOptions& options_;
  Simulations& simulations_;
  /// By candidate. One thread at a time works on each.
  std::vector<Known> known_;

  std::mutex mutex_;
  std::map<std::size_t, FoundLayout> found_;
  std::map<std::size_t, std::string> dropped_;
  std::int64_t covered_ = 0;
  std::int64_t simulated_ = 0;
  SearchProgress progress_;
  std::chrono::steady_clock::time_point reported_;
};

}  // namespace meshwright::search
