#include "sim/search/ranking.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "model/base/document.h"
#include "model/base/limit_error.h"
#include "model/training/footprint.h"
#include "model/training/planner.h"
#include "sim/search/description.h"
#include "sim/search/workers.h"

namespace meshwright::search {
namespace {

constexpr std::chrono::milliseconds kReportInterval{100};
constexpr std::size_t kMostMisses = 300;

Plan plan_of(const LayoutSpace& space, const TrainJob& job, CancelToken cancel) {
  return plan_training(job, {space.cluster(), space.cost(), false, cancel});
}

}  // namespace

struct Ranking::Question {
  std::size_t count = 1;
  double most_bytes = kAny;
  /// Falls to the time of the last of `count` layouts, once there are so many.
  std::atomic<double> most_s = kAny;
  /// Time, peak and index: ties go the same way on every run.
  std::set<std::tuple<double, double, std::size_t>> leaders;

  bool rules_out(const Bound& bound) const { return bound.time_s > most_s || bound.peak_bytes > most_bytes; }
};

Ranking::Ranking(const LayoutSpace& space, const SearchOptions& options, Simulations& simulations)
    : space_(space), options_(options), simulations_(simulations), known_(space.candidates().size()) {
  progress_.layouts = std::ssize(known_);
}

template <typename Work>
void Ranking::attempt(std::size_t index, const Work& work) {
  const TrainJob job = space_.job_of(space_.candidates()[index]);
  std::string cause;
  try {
    const std::optional<LayoutFault> fault = find_layout_fault(job);
    if (!fault) return work(job);
    cause = fmt::format("{}: {}", fault->key, fault->cause);
  } catch (const LimitError& error) {
    cause = error.what();
  } catch (const FieldError& error) {
    cause = error.what();
  } catch (const InputError& error) {
    throw RunError("the planner failed on {}: {}", to_json(layout_keys(job)), error.what());
  }
  known_[index].peak_bytes = kAny;
  const std::scoped_lock lock(mutex_);
  dropped_.emplace(index, std::move(cause));
}

void Ranking::examine(std::size_t index, Question& question) {
  const Candidate& candidate = space_.candidates()[index];
  Known& known = known_[index];
  const auto is_out = [&](const Bound& bound) { return options_.prune && question.rules_out(bound); };
  if (is_out(candidate.bound) || known.peak_bytes == kAny) return;
  if (known.time_s) return note(index, question, std::nullopt);
  if (known.bound && is_out({known.bound->time_s, known.peak_bytes.value_or(known.bound->peak_bytes)})) return;
  attempt(index, [&](const TrainJob& job) {
    if (!known.bound) known.bound = options_.prune ? space_.close_bound_of(candidate) : candidate.bound;
    if (is_out({known.bound->time_s, known.peak_bytes.value_or(known.bound->peak_bytes)})) return;
    const std::string keys = to_json(layout_keys(job));
    std::unique_lock lock(mutex_);
    if (const auto before = simulations_.find(keys); before != simulations_.end()) {
      known.peak_bytes = static_cast<double>(before->second.peak_bytes);
      known.time_s = before->second.time_s;
      lock.unlock();
      return note(index, question, before->second);
    }
    lock.unlock();
    const Plan plan = plan_of(space_, job, options_.cancel);
    // The first rank's live tensors rule out many, and cost far less to find than what the allocator reserves.
    const Bound live = safe_bound(0, static_cast<double>(peak_memory(plan.programs.front()).total()), job.framework);
    known.bound->peak_bytes = std::max(known.bound->peak_bytes, live.peak_bytes);
    if (is_out(*known.bound)) return;
    const TrainingFootprint footprint = training_footprint(plan, space_.cluster());
    const bool fits =
        footprint.fits() && footprint.spare_bytes >= space_.choices().headroom.at_peak(footprint.peak_bytes());
    known.peak_bytes = fits ? static_cast<double>(footprint.peak_bytes()) : kAny;
    if (!fits || is_out({known.bound->time_s, *known.peak_bytes})) return;
    known.time_s = space_.cost().step_seconds(plan);
    const FoundLayout layout = describe(space_, candidate, plan, footprint, *known.time_s);
    note(index, question, layout);
    lock.lock();
    simulations_.emplace(keys, layout);
  });
}

void Ranking::note(std::size_t index, Question& question, std::optional<FoundLayout> fresh) {
  const std::scoped_lock lock(mutex_);
  if (fresh) {
    ++simulated_;
    if (options_.progress) progress_.fresh.push_back(*fresh);
    if (!progress_.best || fresh->time_s < progress_.best->time_s) progress_.best = fresh;
    found_.emplace(index, std::move(*fresh));
  }
  const Known& known = known_[index];
  if (question.rules_out({*known.time_s, *known.peak_bytes})) return;
  auto& leaders = question.leaders;
  leaders.emplace(*known.time_s, *known.peak_bytes, index);
  if (leaders.size() > question.count) leaders.erase(std::prev(leaders.end()));
  if (leaders.size() == question.count) question.most_s = std::get<0>(*leaders.rbegin());
}

void Ranking::report(bool now) {
  const auto time = std::chrono::steady_clock::now();
  if (!options_.progress || (!now && time - reported_ < kReportInterval)) return;
  reported_ = time;
  progress_.covered = covered_;
  progress_.simulated = simulated_;
  options_.progress(progress_);
  progress_.fresh.clear();
}

Trial Ranking::trial_of(std::size_t index) const { return {&space_.candidates()[index], found_.at(index)}; }

std::vector<Trial> Ranking::fastest(int count, double most_bytes, double most_s) {
  const std::vector<Candidate>& candidates = space_.candidates();
  Question question{static_cast<std::size_t>(count), std::min(most_bytes, space_.room_bytes()), most_s};
  progress_.on_front = most_bytes != kAny;
  for (const auto& [index, layout] : found_) note(index, question, std::nullopt);
  const auto first_out = [&] {
    if (!options_.prune) return std::ssize(candidates);
    return std::partition_point(candidates.begin(), candidates.end(),
                                [&](const Candidate& candidate) { return candidate.bound.time_s <= question.most_s; }) -
           candidates.begin();
  };
  std::int64_t examined = 0;
  share_out(candidates.size(), options_.threads, [&](std::size_t index) {
    options_.cancel.check();
    if (options_.prune && candidates[index].bound.time_s > question.most_s) return false;
    examine(index, question);
    const std::scoped_lock lock(mutex_);
    ++examined;
    covered_ = std::max(covered_, std::min(examined + std::ssize(candidates) - first_out(), std::ssize(candidates)));
    report(false);
    return true;
  });
  if (!options_.cancel.requested()) covered_ = std::ssize(candidates);
  report(true);
  std::vector<Trial> trials;
  for (const auto& leader : question.leaders) trials.push_back(trial_of(std::get<2>(leader)));
  return trials;
}

std::optional<Trial> Ranking::smallest() {
  const std::vector<Candidate>& candidates = space_.candidates();
  std::vector<std::size_t> order(candidates.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
    return candidates[a].bound.peak_bytes < candidates[b].bound.peak_bytes;
  });
  // A layout that overflows the host is as far from fitting as one that overflows the device by as much.
  std::pair<double, std::size_t> nearest = {kAny, 0};
  share_out(std::min(order.size(), kMostMisses), options_.threads, [&](std::size_t place) {
    attempt(order[place], [&](const TrainJob& job) {
      const Plan plan = plan_of(space_, job, options_.cancel);
      const TrainingFootprint footprint = training_footprint(plan, space_.cluster());
      const std::scoped_lock lock(mutex_);
      nearest = std::min(nearest, {-std::min(footprint.spare_bytes, footprint.spare_host_bytes), order[place]});
    });
    return true;
  });
  if (nearest.first == kAny || options_.cancel.requested()) return std::nullopt;
  const Candidate& candidate = candidates[nearest.second];
  const Plan plan = plan_of(space_, space_.job_of(candidate), options_.cancel);
  return Trial{&candidate, describe(space_, candidate, plan, training_footprint(plan, space_.cluster()),
                                    space_.cost().step_seconds(plan))};
}

}  // namespace meshwright::search
