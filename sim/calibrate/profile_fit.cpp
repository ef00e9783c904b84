#include "sim/calibrate/profile_fit.h"

#include <algorithm>
#include <cmath>

#include "model/base/bundled.h"
#include "model/base/document.h"
#include "model/base/statistics.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "sim/calibrate/key_fit.h"

namespace meshwright {
namespace {

constexpr std::size_t kMostJobs = 256;
constexpr std::size_t kMostFolds = 16;
constexpr std::size_t kLeastRunsToCheck = 3, kLeastRunsForRange = 5;
constexpr double kMostUncheckedChange = 3.5;  // in deviations of a key's prior
// A framework is more like another known one than like its base about one time in twenty.
constexpr double kLookAlikeLoss = 6;
constexpr double kLeastRange = 0.02;
constexpr double kOutlier = 0.4;

std::vector<double> log_errors(const FittedFigure& figure, auto member) {
  std::vector<double> errors;
  for (const FittedFigure::Run& run : figure.runs) {
    if (const std::optional<double> predicted = run.*member) errors.push_back(std::log(*predicted / run.measured));
  }
  return errors;
}

/// Fits either time or memory, and checks the fit on runs left out.
class Fitter {
 public:
  Fitter(const std::vector<JobModel>& models, const std::vector<MeasuredJob>& jobs, bool memory, Value fixed,
         const ProfileFitOptions& options)
      : options_(options), keys_{.memory = memory, .fixed = std::move(fixed)} {
    for (std::size_t i = 0; i < models.size(); ++i) {
      if (models[i].measured(memory).empty()) continue;
      runs_.push_back(&models[i]);
      figure_.runs.push_back({jobs[i].origin, models[i].measured(memory).front().value});
    }
    const auto wanted = [&](std::string_view key) {
      return options.keys.empty() ||
             std::ranges::any_of(options.keys, [&](const std::string& glob) { return glob_matches(glob, key); });
    };
    for (const FittableKey& key : fittable_keys()) {
      if (key.sets_memory == memory && wanted(key.key) && key.of(models.front().framework()) + key.offset > 0)
        keys_.numbers.push_back(&key);
    }
    // A behaviour that a job states is known, and a few runs cannot tell one from a speed.
    for (const FittableChoice& choice : fittable_choices()) {
      const auto states = [&](const JobModel& model) { return model.profile().contains(choice.key); };
      if (!memory && wanted(choice.key) && runs_.size() >= kLeastRunsToCheck && std::ranges::none_of(models, states))
        keys_.choices.push_back(&choice);
    }
    base_ = keys_.point_of(models.front().framework());
  }

  /// Returns the keys that it set.
  Value fit(ProfileFit& result) {
    if (runs_.empty() || base_.empty()) return keys_.fixed;
    fits_.push_back({KeyFit(keys_, runs_, base_, base_, options_.cancel)});
    const std::vector<Response::Figures> before = fits_.front().fit.simulate(base_);
    if (!keys_.memory && runs_.size() >= kLeastRunsForRange) add_look_alike(before);
    int rounds = 0;
    const auto [chosen, point] = best_of([&](KeyFit& fit) {
      return fit.fit([&] {
        if (options_.progress) options_.progress(fmt::format("fitting {}, round {}", what(), ++rounds));
      });
    });
    const std::vector<Response::Figures> after = chosen->fit.simulate(point);
    for (std::size_t i = 0; i < runs_.size(); ++i)
      std::tie(figure_.runs[i].before, figure_.runs[i].after) = std::tie(before[i][0], after[i][0]);
    figure_.before = summarize_errors(log_errors(figure_, &FittedFigure::Run::before));
    figure_.after = summarize_errors(log_errors(figure_, &FittedFigure::Run::after));
    if (runs_.size() >= kLeastRunsToCheck) leave_each_out();
    Value keys = keys_.keys_at(point, base_);
    result.profile.merge(keys);
    list_changes(point, result);
    judge(*chosen, point, result);
    set_range(result);
    (keys_.memory ? result.memory : result.time) = figure_;
    return keys;
  }

 private:
  struct Candidate {
    KeyFit fit;
    std::string like;  // the known framework that its priors come from; empty for the base
  };

  std::string_view what() const { return keys_.memory ? "memory" : "time"; }

  /// The loss that is left after one factor on all the times.
  double misfit(const std::vector<Response::Figures>& predicted) const {
    std::vector<double> errors;
    for (std::size_t i = 0; i < runs_.size(); ++i)
      errors.push_back(std::log(predicted[i][0] / figure_.runs[i].measured));
    const double usual = median(errors);
    for (double& error : errors) error -= usual;
    return loss_at({}, errors, {});
  }

  // A framework's speeds and behaviour go together, which priors on single keys do not know. So the known framework
  // whose times have most the shape of the runs' is tried as a second prior.
  void add_look_alike(const std::vector<Response::Figures>& of_base) {
    double least = misfit(of_base) - kLookAlikeLoss;
    std::optional<Candidate> best;
    for (const std::string& name : bundled_names("frameworks")) {
      const Value preset(name);
      const KeySet::Point prior = keys_.point_of(read_framework(Field(preset), name));
      if (prior == base_ || std::any_of(prior.begin(), prior.begin() + std::ssize(keys_.numbers),
                                        [](double value) { return value <= 0; }))
        continue;
      Candidate candidate{KeyFit(keys_, runs_, base_, prior, options_.cancel), name};
      try {
        if (const double loss = misfit(candidate.fit.simulate(prior)); loss < least)
          least = loss, best = std::move(candidate);
      } catch (const InputError&) {
        // These jobs cannot run as that framework would have them.
      }
    }
    if (best) fits_.push_back(std::move(*best));
  }

  std::pair<const Candidate*, KeySet::Point> best_of(const std::function<KeyFit::Solution(KeyFit&)>& solve) {
    const Candidate* best = nullptr;
    KeyFit::Solution least;
    for (Candidate& candidate : fits_) {
      KeyFit::Solution solution = solve(candidate.fit);
      solution.loss += candidate.like.empty() ? 0 : kLookAlikeLoss;
      if (best == nullptr || solution.loss < least.loss) best = &candidate, least = std::move(solution);
    }
    return {best, least.point};
  }

  // A response holds simulations alone, so a solution that skips a run's measurement does not know it.
  void leave_each_out() {
    const std::size_t folds = std::min(runs_.size(), kMostFolds);
    in_parallel(folds, options_.cancel, [&](std::size_t fold) {
      const auto solve = [&](const KeyFit& fit) {
        return fit.solve([&](std::size_t run) { return run % folds != fold; });
      };
      const Value keys = keys_.keys_at(best_of(solve).second, base_);
      for (std::size_t i = fold; i < runs_.size(); i += folds)
        figure_.runs[i].left_out = runs_[i]->predict(keys, keys_.memory).front();
    });
    figure_.left_out = summarize_errors(log_errors(figure_, &FittedFigure::Run::left_out));
  }

  void list_changes(const KeySet::Point& point, ProfileFit& result) const {
    const Value before = keys_.keys_at(base_, point), after = keys_.keys_at(point, base_);
    for (std::size_t i = 0; i < point.size(); ++i) {
      const std::string_view key =
          i < keys_.numbers.size() ? keys_.numbers[i]->key : keys_.choices[i - keys_.numbers.size()]->key;
      if (point[i] != base_[i]) result.changes.push_back({std::string(key), before[key], after[key]});
    }
  }

  void judge(const Candidate& chosen, const KeySet::Point& point, ProfileFit& result) const {
    std::string poor =
        why_poor(figure_.after, figure_.left_out.value_or(ErrorSummary()), fmt::format("the runs' {}", what()));
    for (std::size_t i = 0; i < keys_.numbers.size() && poor.empty() && !figure_.left_out; ++i) {
      if (chosen.fit.deviations(i, point) > kMostUncheckedChange)
        poor = fmt::format("{} had to move further than frameworks differ, and too few runs are there to check that",
                           keys_.numbers[i]->key);
    }
    if (result.poor.empty()) result.poor = poor;
    if (!chosen.like.empty())
      result.notes.push_back(fmt::format(
          "the runs are most like those of {}, so the keys that they depend on started from its values", chosen.like));
    for (const FittedFigure::Run& run : figure_.runs) {
      if (std::abs(std::log(run.after / run.measured)) > std::log1p(kOutlier))
        result.notes.push_back(fmt::format("{}: its {} is still {} off; check that job", run.origin, what(),
                                           format_change(run.measured, run.after)));
    }
  }

  void set_range(ProfileFit& result) const {
    const std::string key = fmt::format("{}_error", what());
    result.profile.erase(key);
    if (runs_.size() < kLeastRunsForRange) {
      result.notes.push_back(
          fmt::format("it takes {} runs to check the fit of {} on runs left out, and {} to set its range",
                      kLeastRunsToCheck, what(), kLeastRunsForRange));
      return;
    }
    // Of n errors, the k-th smallest holds the next one k times in n + 1.
    std::vector<double> errors = log_errors(figure_, &FittedFigure::Run::left_out);
    for (double& error : errors) error = std::expm1(std::abs(error));
    const auto count = static_cast<double>(errors.size());
    const double range = quantile(errors, std::min(1.0, (0.9 * (count + 1) - 1) / (count - 1)));
    result.profile.set(key, std::ceil(1000 * std::clamp(range, kLeastRange, 10.0)) / 1000);
  }

  const ProfileFitOptions& options_;
  KeySet keys_;
  KeySet::Point base_;
  std::vector<const JobModel*> runs_;
  std::vector<Candidate> fits_;
  FittedFigure figure_;
};

/// The keys on which all the jobs' profiles agree.
Value shared_profile(const std::vector<JobModel>& models, const std::vector<MeasuredJob>& jobs,
                     std::vector<std::string>& notes) {
  Value shared = models.front().profile();
  std::vector<std::string> differing;
  for (std::size_t i = 1; i < models.size(); ++i) {
    const Value &first = models.front().profile(), &own = models[i].profile();
    if (own["preset"] != first["preset"]) {
      throw InputError("{} is a job of {}, but {} of {}; say which to start from with framework=...",
                       jobs.front().origin, first["preset"].text(), jobs[i].origin, own["preset"].text());
    }
    for (const Value* keys : {&first, &own}) {
      for (const std::string& key : keys->keys()) {
        if (to_json(own[key]) == to_json(first[key]) || std::ranges::count(differing, key) > 0) continue;
        differing.push_back(key);
        shared.erase(key);
      }
    }
  }
  if (!differing.empty())
    notes.push_back(
        fmt::format("the jobs differ in framework.{}, which the profile leaves to each job", join(differing, ", ")));
  return shared;
}

}  // namespace

ProfileFit fit_profile(const std::vector<MeasuredJob>& jobs, const ProfileFitOptions& options) {
  if (jobs.empty() || jobs.size() > kMostJobs)
    throw InputError("give 1 to {} measured jobs, and not {}", kMostJobs, jobs.size());
  std::vector<std::string> names;
  for (const FittableKey& key : fittable_keys()) names.emplace_back(key.key);
  for (const FittableChoice& choice : fittable_choices()) names.emplace_back(choice.key);
  for (const std::string& glob : options.keys) {
    if (std::ranges::none_of(names, [&](const std::string& name) { return glob_matches(glob, name); }))
      throw InputError("--fit: no key of a profile that can be fitted is named '{}'; {}", glob, suggest(glob, names));
  }
  std::vector<JobModel> models;
  models.reserve(jobs.size());
  for (const MeasuredJob& job : jobs) models.emplace_back(job, options.cancel);
  ProfileFit result;
  result.profile = shared_profile(models, jobs, result.notes);
  const Value time_keys = Fitter(models, jobs, false, Value::map(), options).fit(result);
  Fitter(models, jobs, true, time_keys, options).fit(result);
  if (!result.time && !result.memory) throw InputError("--fit: none of those keys bears on what these jobs measured");
  return result;
}

}  // namespace meshwright
