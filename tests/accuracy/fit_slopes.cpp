#include <algorithm>
#include <cmath>

#include "sim/calibrate/least_squares.h"
#include "tests/accuracy/fit_presets.h"

namespace meshwright::fitting {
namespace {

using Weights = std::vector<std::pair<std::size_t, double>>;

Weights read_weights(const Value& pairs) {
  Weights weights;
  for (const Value& pair : pairs.items()) weights.emplace_back(pair.items()[0].integer(), pair.items()[1].number());
  return weights;
}

class SlopeModel {
 public:
  explicit SlopeModel(const Value& request) {
    for (const Value& each : request["unknowns"].items()) {
      at_.push_back(each["at"].number());
      unknowns_.push_back(
          {each["prior"].number(), each["spread"].number(), each["least"].number(), each["most"].number()});
    }
    for (const Value& run : request["runs"].items())
      runs_.push_back({run["error"].number(), read_weights(run["slopes"])});
    for (const Value& term : request["terms"].items())
      terms_.push_back({read_weights(term["runs"]), read_weights(term["unknowns"]), term["only_below"].flag()});
  }

  const std::vector<double>& measured_at() const { return at_; }

  /// A step is a sum of parts, so each scales with its unknown and the rest stays.
  std::vector<double> errors(std::span<const double> values) const {
    std::vector<double> errors;
    errors.reserve(runs_.size());
    for (const Run& run : runs_) {
      double ratio = 1;
      for (const auto& [unknown, slope] : run.slopes) {
        const double change = values[unknown] / at_[unknown];
        ratio += std::abs(slope) * ((slope > 0 ? change : 1 / change) - 1);
      }
      errors.push_back(run.error + std::log(std::max(ratio, 0.05)));
    }
    return errors;
  }

  /// Without every term that has one of those runs in it.
  std::vector<double> fit(const std::vector<double>& from, const std::vector<std::size_t>& left_out) const {
    std::vector<Term> kept = terms_;
    std::erase_if(kept, [&](const Term& term) {
      return std::ranges::any_of(term.runs,
                                 [&](const auto& part) { return std::ranges::count(left_out, part.first) > 0; });
    });
    const auto sums = [&](std::span<const double> values) {
      const std::vector<double> of_runs = errors(values);
      std::vector<double> result;
      result.reserve(kept.size());
      for (const Term& term : kept) {
        double sum = 0;
        for (const auto& [run, weight] : term.runs) sum += weight * of_runs[run];
        for (const auto& [unknown, weight] : term.unknowns)
          sum += weight * std::log(values[unknown] / unknowns_[unknown].start);
        result.push_back(term.only_below ? std::min(sum, 0.0) : sum);
      }
      return result;
    };
    return refit_unknowns(unknowns_, sums, from);
  }

 private:
  struct Run {
    double error = 0;
    Weights slopes;
  };
  struct Term {
    Weights runs, unknowns;
    bool only_below = false;
  };

  std::vector<double> at_;
  std::vector<Unknown> unknowns_;
  std::vector<Run> runs_;
  std::vector<Term> terms_;
};

}  // namespace

Value fit_slopes(const Value& request) {
  const SlopeModel model(request);
  const std::vector<double> values = model.fit(model.measured_at(), {});
  Value without = Value::list();
  for (const Value& fold : request["folds"].items()) {
    std::vector<std::size_t> runs;
    for (const Value& run : fold.items()) runs.push_back(run.integer());
    const std::vector<double> found = model.fit(values, runs), errors = model.errors(found);
    Value own = Value::list();
    for (const std::size_t run : runs) own.push(errors[run]);
    without.push(Value::map({{"values", Value::list(found)}, {"errors", own}}));
  }
  return Value::map(
      {{"values", Value::list(values)}, {"errors", Value::list(model.errors(values))}, {"without", without}});
}

}  // namespace meshwright::fitting
