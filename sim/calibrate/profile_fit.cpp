#include "sim/calibrate/profile_fit.h"

#include <algorithm>
#include <cmath>

#include "model/base/document.h"
#include "model/base/statistics.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/training/job/fittable.h"
#include "sim/calibrate/response.h"
#include "sim/search/workers.h"

namespace meshwright {
namespace {

constexpr std::size_t kMostJobs = 256;
constexpr std::size_t kMostFolds = 16;
constexpr std::size_t kLeastRunsToCheck = 3, kLeastRunsForRange = 5;
constexpr int kMostRounds = 4;
constexpr double kResponseError = 0.005;
// In deviations of a key's prior: a smaller change is dropped, and a larger one is not to be believed unchecked.
constexpr double kLeastChange = 0.01, kMostUncheckedChange = 3.5;
constexpr double kLeastRange = 0.02;
constexpr double kOutlier = 0.4;

void in_parallel(std::size_t count, CancelToken cancel, const std::function<void(std::size_t)>& work) {
  search::share_out(count, static_cast<int>(std::thread::hardware_concurrency()), [&](std::size_t i) {
    cancel.check();
    work(i);
    return true;
  });
  cancel.check();
}

Value spelled(const FittableKey& key, double value) {
  if (key.unit == FittableKey::Unit::kSeconds) return fmt::format("{:.4g}ms", value * 1e3);
  return parse_number(fmt::format("{:.4g}", value)).value_or(value);
}

/// Fits either the keys that set time or those that set memory. An unknown is a key's value plus its offset.
class Fitter {
 public:
  Fitter(const std::vector<JobModel>& models, const std::vector<MeasuredJob>& jobs, bool memory,
         const ProfileFitOptions& options)
      : memory_(memory), options_(options) {
    for (std::size_t i = 0; i < models.size(); ++i) {
      if (!models[i].measured(memory).empty()) runs_.push_back({&models[i], jobs[i].origin});
    }
    for (const FittableKey& key : fittable_keys()) {
      const auto matches = [&](const std::string& glob) { return glob_matches(glob, key.key); };
      if (key.sets_memory != memory || (!options.keys.empty() && std::ranges::none_of(options.keys, matches))) continue;
      const double start = key.of(models.front().framework()) + key.offset;
      if (start <= 0) continue;
      keys_.push_back(&key);
      starts_.push_back(start);
      unknowns_.push_back(
          {start, key.spread, std::min(start, key.least + key.offset), std::max(start, key.most + key.offset)});
    }
  }

  std::optional<FittedFigure> fit(ProfileFit& result) {
    if (runs_.empty()) return std::nullopt;
    FittedFigure figure;
    std::vector<double> values = starts_;
    std::vector<Response::Figures> figures = simulate_all(values);
    for (std::size_t i = 0; i < runs_.size(); ++i)
      figure.runs.push_back({runs_[i].origin, runs_[i].model->measured(memory_).front().value, figures[i].front()});
    for (int round = 0; round < kMostRounds; ++round) {
      if (options_.progress)
        options_.progress(fmt::format("fitting {}, round {}", memory_ ? "memory" : "time", round + 1));
      sample_around(values, figures, round == 0);
      values = solve([](std::size_t) { return true; });
      figures = simulate_all(values);
      if (round > 0 && response_error(values, figures) < kResponseError) break;
    }
    for (std::size_t i = 0; i < runs_.size(); ++i) figure.runs[i].after = figures[i].front();
    if (runs_.size() >= kLeastRunsToCheck) leave_each_out(figure);
    summarize(figure);
    conclude(values, figure, result);
    return figure;
  }

 private:
  struct Run {
    const JobModel* model;
    std::string origin;
    Response response;
    std::vector<char> moves;  // for each unknown, whether it changes this run at all
  };

  double deviations(std::size_t unknown, double value) const {
    return std::abs(std::log(value / starts_[unknown])) / unknowns_[unknown].spread;
  }

  Value keys_at(const std::vector<double>& values) const {
    Value keys = Value::map();
    for (std::size_t i = 0; i < keys_.size(); ++i) {
      if (values[i] != starts_[i])
        keys.set(keys_[i]->key, spelled(*keys_[i], std::max(keys_[i]->least, values[i] - keys_[i]->offset)));
    }
    return keys;
  }

  std::vector<Response::Figures> simulate_all(const std::vector<double>& values) const {
    std::vector<Response::Figures> figures(runs_.size());
    const Value keys = keys_at(values);
    in_parallel(runs_.size(), options_.cancel,
                [&](std::size_t i) { figures[i] = runs_[i].model->predict(keys, memory_); });
    return figures;
  }

  // The first round looks far, since a host time changes nothing until it is longer than the kernels beside it.
  void sample_around(const std::vector<double>& centre, const std::vector<Response::Figures>& figures, bool far) {
    for (std::size_t i = 0; i < runs_.size(); ++i) {
      runs_[i].response = Response(centre, figures[i]);
      runs_[i].moves.resize(keys_.size(), 1);
    }
    in_parallel(runs_.size() * keys_.size(), options_.cancel, [&](std::size_t task) {
      const std::size_t index = task / keys_.size(), unknown = task % keys_.size();
      Run& run = runs_[index];
      const Unknown& prior = unknowns_[unknown];
      const auto sample = [&](double steps) {
        std::vector<double> values = centre;
        values[unknown] = std::clamp(centre[unknown] * std::exp(steps * prior.spread), prior.least, prior.most);
        if (values[unknown] == centre[unknown]) return figures[index];
        Response::Figures there = run.model->predict(keys_at(values), memory_);
        run.response.add_sample(unknown, values[unknown], there);
        return there;
      };
      if (run.moves[unknown] == 0) return;
      if (far && sample(3) == figures[index]) {
        run.moves[unknown] = 0;
        return;
      }
      for (const double steps : far ? std::vector{1.5} : std::vector{-0.6, 0.6}) sample(steps);
    });
  }

  std::vector<double> solve(const std::function<bool(std::size_t)>& counts) const {
    const LogErrors errors = [&](std::span<const double> values) {
      std::vector<double> all;
      for (std::size_t i = 0; i < runs_.size(); ++i) {
        if (!counts(i)) continue;
        const Response::Figures predicted = runs_[i].response.at(values);
        const std::vector<JobModel::Figure>& measured = runs_[i].model->measured(memory_);
        for (std::size_t k = 0; k < measured.size(); ++k)
          all.push_back(std::log((predicted[k] + measured[k].slack) / (measured[k].value + measured[k].slack)));
      }
      return all;
    };
    std::vector<double> values = fit_unknowns(unknowns_, errors, options_.cancel);
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (deviations(i, values[i]) < kLeastChange) values[i] = starts_[i];
    }
    return values;
  }

  double response_error(const std::vector<double>& values, const std::vector<Response::Figures>& figures) const {
    double worst = 0;
    for (std::size_t i = 0; i < runs_.size(); ++i)
      worst = std::max(worst, std::abs(runs_[i].response.at(values).front() / figures[i].front() - 1));
    return worst;
  }

  // A response holds simulations alone, so a fit that skips a run's measurement knows nothing of it.
  void leave_each_out(FittedFigure& figure) const {
    const std::size_t folds = std::min(runs_.size(), kMostFolds);
    in_parallel(folds, options_.cancel, [&](std::size_t fold) {
      const Value keys = keys_at(solve([&](std::size_t run) { return run % folds != fold; }));
      for (std::size_t i = fold; i < runs_.size(); i += folds)
        figure.runs[i].left_out = runs_[i].model->predict(keys, memory_).front();
    });
  }

  static std::vector<double> log_errors(const FittedFigure& figure, auto member) {
    std::vector<double> errors;
    for (const FittedFigure::Run& run : figure.runs) {
      if (const std::optional<double> predicted = run.*member) errors.push_back(std::log(*predicted / run.measured));
    }
    return errors;
  }

  static void summarize(FittedFigure& figure) {
    figure.before = summarize_errors(log_errors(figure, &FittedFigure::Run::before));
    figure.after = summarize_errors(log_errors(figure, &FittedFigure::Run::after));
    if (figure.runs.front().left_out)
      figure.left_out = summarize_errors(log_errors(figure, &FittedFigure::Run::left_out));
  }

  void conclude(const std::vector<double>& values, const FittedFigure& figure, ProfileFit& result) const {
    const std::string_view what = memory_ ? "memory" : "time";
    const Value keys = keys_at(values);
    result.profile.merge(keys);
    std::string poor =
        why_poor(figure.after, figure.left_out.value_or(ErrorSummary()), fmt::format("the runs' {}", what));
    for (std::size_t i = 0; i < keys_.size(); ++i) {
      if (values[i] == starts_[i]) continue;
      result.changes.push_back(
          {std::string(keys_[i]->key), spelled(*keys_[i], starts_[i] - keys_[i]->offset), keys[keys_[i]->key]});
      if (poor.empty() && !figure.left_out && deviations(i, values[i]) > kMostUncheckedChange)
        poor = fmt::format("{} had to move further than frameworks differ, and too few runs are there to check that",
                           keys_[i]->key);
    }
    if (result.poor.empty()) result.poor = poor;
    for (const FittedFigure::Run& run : figure.runs) {
      if (std::abs(std::log(run.after / run.measured)) > std::log1p(kOutlier))
        result.notes.push_back(fmt::format("{}: its {} is still {} off; check that job", run.origin, what,
                                           format_change(run.measured, run.after)));
    }
    const std::string range_key = fmt::format("{}_error", what);
    result.profile.erase(range_key);
    if (runs_.size() < kLeastRunsForRange) {
      result.notes.push_back(
          fmt::format("{} runs are needed to set the range of {}, and {} to check the fit on runs left out",
                      kLeastRunsForRange, what, kLeastRunsToCheck));
      return;
    }
    // Of n errors, the k-th smallest holds the next one k times in n + 1.
    std::vector<double> errors = log_errors(figure, &FittedFigure::Run::left_out);
    for (double& error : errors) error = std::expm1(std::abs(error));
    const auto count = static_cast<double>(errors.size());
    const double range = quantile(errors, std::min(1.0, (0.9 * (count + 1) - 1) / (count - 1)));
    result.profile.set(range_key, std::ceil(1000 * std::clamp(range, kLeastRange, 10.0)) / 1000);
  }

  bool memory_;
  const ProfileFitOptions& options_;
  std::vector<Run> runs_;
  std::vector<const FittableKey*> keys_;
  std::vector<double> starts_;
  std::vector<Unknown> unknowns_;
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
  for (const std::string& glob : options.keys) {
    if (std::ranges::none_of(names, [&](const std::string& name) { return glob_matches(glob, name); }))
      throw InputError("--fit: no key of a profile that can be fitted is named '{}'; {}", glob, suggest(glob, names));
  }
  std::vector<JobModel> models;
  models.reserve(jobs.size());
  for (const MeasuredJob& job : jobs) models.emplace_back(job, options.cancel);
  ProfileFit result;
  result.profile = shared_profile(models, jobs, result.notes);
  result.time = Fitter(models, jobs, false, options).fit(result);
  result.memory = Fitter(models, jobs, true, options).fit(result);
  return result;
}

}  // namespace meshwright
