#include "sim/calibrate/key_fit.h"

#include <algorithm>
#include <cmath>

#include "model/base/document.h"
#include "model/base/text.h"
#include "sim/search/workers.h"

namespace meshwright {
namespace {

constexpr int kMostRounds = 4;
constexpr double kResponseError = 0.01;
constexpr double kLeastChange = 0.01;  // in deviations of a key's prior
// A behaviour is other than its prior says about one time in eight.
constexpr double kChoiceLoss = 4;

Value spelled(const FittableKey& key, double value) {
  if (key.unit == FittableKey::Unit::kSeconds) return fmt::format("{:.4g}ms", value * 1e3);
  return parse_number(fmt::format("{:.4g}", value)).value_or(value);
}

}  // namespace

void in_parallel(std::size_t count, CancelToken cancel, const std::function<void(std::size_t)>& work) {
  search::share_out(count, static_cast<int>(std::thread::hardware_concurrency()), [&](std::size_t i) {
    cancel.check();
    work(i);
    return true;
  });
  cancel.check();
}

KeySet::Point KeySet::point_of(const Framework& profile) const {
  Point point;
  for (const FittableKey* key : numbers) point.push_back(key->of(profile) + key->offset);
  for (const FittableChoice* choice : choices) point.push_back(choice->of(profile));
  return point;
}

Value KeySet::keys_at(const Point& point, const Point& base) const {
  Value keys = fixed;
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (point[i] == base[i]) continue;
    if (i < numbers.size()) {
      keys.set(numbers[i]->key, spelled(*numbers[i], std::max(numbers[i]->least, point[i] - numbers[i]->offset)));
    } else {
      keys.merge(parse_document(choices[i - numbers.size()]->options[static_cast<std::size_t>(point[i])],
                                {"a fitted choice"}));
    }
  }
  return keys;
}

KeyFit::KeyFit(const KeySet& keys, std::vector<const JobModel*> runs, Point base, Point prior, CancelToken cancel)
    : keys_(&keys),
      runs_(std::move(runs)),
      base_(std::move(base)),
      prior_(std::move(prior)),
      cancel_(cancel),
      responses_(runs_.size()),
      moves_(runs_.size(), std::vector<char>(prior_.size())) {
  for (std::size_t i = 0; i < keys.numbers.size(); ++i) {
    const FittableKey& key = *keys.numbers[i];
    unknowns_.push_back({prior_[i], key.spread, std::min(prior_[i], key.least + key.offset),
                         std::max(prior_[i], key.most + key.offset)});
  }
}

double KeyFit::deviations(std::size_t number, const Point& point) const {
  return std::abs(std::log(point[number] / prior_[number])) / unknowns_[number].spread;
}

std::vector<Response::Figures> KeyFit::simulate(const Point& point) const {
  std::vector<Response::Figures> figures(runs_.size());
  const Value keys = keys_->keys_at(point, base_);
  in_parallel(runs_.size(), cancel_, [&](std::size_t i) { figures[i] = runs_[i]->predict(keys, keys_->memory); });
  return figures;
}

// At first it looks far, since a host time changes nothing until it is longer than the kernels beside it.
void KeyFit::sample_around(const Point& centre, const std::vector<Response::Figures>& figures, bool far) {
  for (std::size_t i = 0; i < runs_.size(); ++i) responses_[i] = Response(centre, figures[i]);
  in_parallel(runs_.size() * centre.size(), cancel_, [&](std::size_t task) {
    const std::size_t run = task / centre.size(), unknown = task % centre.size();
    char& moves = moves_[run][unknown];
    const auto sample = [&](double value) {
      if (value == centre[unknown]) return;
      Point point = centre;
      point[unknown] = value;
      Response::Figures there;
      try {
        there = runs_[run]->predict(keys_->keys_at(point, base_), keys_->memory);
      } catch (const InputError&) {
        // The job cannot run so, as with a rule that leaves a stage empty, and this keeps the solver away.
        there.assign(figures[run].size(), 100 * figures[run].front());
      }
      responses_[run].add_sample(unknown, value, there);
      if (there != figures[run]) moves = 1;
    };
    const auto sample_number = [&](double steps) {
      const Unknown& prior = unknowns_[unknown];
      sample(std::clamp(centre[unknown] * std::exp(steps * prior.spread), prior.least, prior.most));
    };
    if (!far && moves == 0) return;
    if (unknown >= unknowns_.size()) {
      const std::size_t options = keys_->choices[unknown - unknowns_.size()]->options.size();
      for (std::size_t option = 0; option < options; ++option) sample(static_cast<double>(option));
    } else if (far) {
      sample_number(3);
      if (moves != 0) sample_number(1.2);
    } else {
      sample_number(-0.8);
      sample_number(0.8);
    }
  });
}

void KeyFit::add_errors(std::size_t run, const Response::Figures& predicted, std::vector<double>& errors) const {
  const std::vector<JobModel::Figure>& measured = runs_[run]->measured(keys_->memory);
  for (std::size_t k = 0; k < measured.size(); ++k)
    errors.push_back(std::log((predicted[k] + measured[k].slack) / (measured[k].value + measured[k].slack)));
}

double KeyFit::loss_of(const Point& point, const std::vector<double>& errors) const {
  double loss = loss_at(unknowns_, errors, point);
  for (std::size_t i = unknowns_.size(); i < point.size(); ++i) loss += point[i] != prior_[i] ? kChoiceLoss : 0;
  return loss;
}

bool KeyFit::moves_any(std::size_t unknown, const std::function<bool(std::size_t)>& counts) const {
  for (std::size_t run = 0; run < runs_.size(); ++run) {
    if (counts(run) && moves_[run][unknown] != 0) return true;
  }
  return false;
}

KeyFit::Solution KeyFit::solve(const std::function<bool(std::size_t)>& counts) const {
  const auto with_choices_of = [&](Point point) {
    const LogErrors errors = [&](std::span<const double> numbers) {
      std::ranges::copy(numbers, point.begin());
      std::vector<double> all;
      for (std::size_t run = 0; run < runs_.size(); ++run) {
        if (counts(run)) add_errors(run, responses_[run].at(point), all);
      }
      return all;
    };
    const std::vector<double> numbers =
        refit_unknowns(unknowns_, errors, std::span(prior_).first(unknowns_.size()), cancel_);
    const std::vector<double> left = errors(numbers);
    return Solution{point, loss_of(point, left)};
  };
  // One change of behaviour at a time, the one that explains most.
  Solution best = with_choices_of(prior_);
  for (Point from; from != best.point;) {
    from = best.point;
    for (std::size_t unknown = unknowns_.size(); unknown < from.size(); ++unknown) {
      const std::size_t options =
          moves_any(unknown, counts) ? keys_->choices[unknown - unknowns_.size()]->options.size() : 0;
      for (std::size_t option = 0; option < options; ++option) {
        Point other = from;
        other[unknown] = static_cast<double>(option);
        if (other == from) continue;
        if (Solution solution = with_choices_of(other); solution.loss < best.loss) best = std::move(solution);
      }
    }
  }
  for (std::size_t i = 0; i < best.point.size(); ++i) {
    if (i < unknowns_.size() && deviations(i, best.point) < kLeastChange) best.point[i] = prior_[i];
    if (!moves_any(i, counts)) best.point[i] = base_[i];
  }
  return best;
}

KeyFit::Solution KeyFit::fit(const std::function<void()>& on_round) {
  const auto all = [](std::size_t) { return true; };
  Point point = prior_;
  std::vector<Response::Figures> figures = simulate(point);
  std::optional<Solution> best;
  for (int round = 0; round < kMostRounds; ++round) {
    on_round();
    sample_around(point, figures, round == 0);
    point = solve(all).point;
    figures = simulate(point);
    std::vector<double> errors;
    double worst = 0;
    for (std::size_t run = 0; run < runs_.size(); ++run) {
      add_errors(run, figures[run], errors);
      worst = std::max(worst, std::abs(responses_[run].at(point).front() / figures[run].front() - 1));
    }
    // Keys that went back to the base, since they change no run, cost nothing.
    Point judged = point;
    for (std::size_t i = 0; i < point.size(); ++i) judged[i] = moves_any(i, all) ? point[i] : prior_[i];
    if (const double loss = loss_of(judged, errors); !best || loss < best->loss) best = {point, loss};
    if (worst < (round > 0 ? kResponseError : kResponseError / 3)) break;
  }
  return *best;
}

}  // namespace meshwright
