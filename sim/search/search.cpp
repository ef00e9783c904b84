#include "sim/search/search.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <thread>

#include "model/base/text.h"
#include "model/base/units.h"
#include "model/training/description.h"
#include "model/training/job/key_advice.h"
#include "model/training/planner.h"
#include "sim/search/description.h"
#include "sim/search/ranking.h"
#include "sim/search/workers.h"

namespace meshwright {
namespace {

using namespace search;

/// Each point of the front is the fastest layout that needs no more than this share of the memory of the one before.
constexpr double kFrontStep = 0.85;
/// The front ends at this many times the winner's time, or after so many points.
constexpr double kFrontReach = 1.25;
constexpr std::size_t kFrontPoints = 8;
/// The fewest GPUs are looked for in so many doublings, then in so many steps of the last.
constexpr int kMostDoublings = 10;
constexpr std::int64_t kStepsOfADoubling = 8;
/// On fewer, listing every layout is quicker than a first look.
constexpr std::int64_t kFewestScoutedGpus = 64;

std::vector<FoundLayout> trace_front(Ranking& ranking, const FoundLayout& winner, CancelToken cancel) {
  std::vector<FoundLayout> front = {winner};
  while (front.size() < kFrontPoints) {
    const std::vector<Trial> next =
        ranking.fastest(1, kFrontStep * static_cast<double>(front.back().peak_bytes), kFrontReach * winner.time_s);
    if (next.empty() || cancel.requested()) break;
    front.push_back(next.front().layout);
  }
  return front;
}

std::optional<FoundLayout> best_on(Choices choices, std::int64_t gpus, const Cluster& cluster, SearchOptions options) {
  options.progress = nullptr;
  options.prune = true;
  choices.gpus = gpus;
  const LayoutSpace space(choices, cluster, options.threads, options.cancel);
  Simulations simulations;
  const std::vector<Trial> best = Ranking(space, options, simulations).fastest(1);
  if (best.empty() || options.cancel.requested()) return std::nullopt;
  return best.front().layout;
}

/// More GPUs need not divide as well as fewer, so counts are tried in turn: in whole nodes, once past one.
std::optional<FoundLayout> on_fewest_gpus(Choices choices, Cluster cluster, const SearchOptions& options) {
  choices.dp.clear();
  cluster.nodes = 0;
  const std::int64_t given = choices.gpus, node = cluster.devices_per_node;
  std::int64_t enough = given;
  std::optional<FoundLayout> found;
  for (int i = 0; i < kMostDoublings && !found; ++i) {
    enough = 2 * static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(enough)));
    if (enough > kMostGpus || options.cancel.requested()) return std::nullopt;
    found = best_on(choices, enough, cluster, options);
  }
  const std::int64_t step = enough <= node ? 1 : std::max(node, enough / 2 / kStepsOfADoubling);
  for (std::int64_t gpus = std::max(given, enough / 2) / step * step + step; found && gpus < enough; gpus += step) {
    if (std::optional<FoundLayout> fewer = best_on(choices, gpus, cluster, options)) return fewer;
  }
  return found;
}

/// The best of the commonest layouts, found in a small part of the time. It is the first to be shown.
std::optional<FoundLayout> scout(Choices choices, const Cluster& cluster, SearchOptions options,
                                 Simulations& simulations) {
  const bool is_narrow = !choices.micro.empty() && !choices.cp.empty();
  if (!options.prune || is_narrow || choices.gpus < kFewestScoutedGpus) return std::nullopt;
  if (choices.micro.empty()) choices.micro = {1, 4};
  if (choices.cp.empty()) choices.cp = {1};
  if (choices.tp.empty()) choices.tp = divisors(std::max(cluster.devices_per_node, 4));
  if (const auto show = options.progress) {
    options.progress = [show](SearchProgress progress) {
      progress.fresh.clear();  // the whole search finds them again
      show(progress);
    };
  }
  const LayoutSpace space(choices, cluster, options.threads, options.cancel);
  const std::vector<Trial> best = Ranking(space, options, simulations).fastest(1);
  return best.empty() ? std::nullopt : std::optional(best.front().layout);
}

Headroom read_headroom(const SearchOptions& options, const TrainJob& job, const Cluster& cluster) {
  if (!options.headroom) return {.share = uncertainty_of(job, cluster).headroom};
  const Value given(*options.headroom);
  const Field field(given, "--headroom");
  if (!trim(*options.headroom).ends_with('%')) {
    if (const double bare = parse_number(trim(*options.headroom)).value_or(0); bare > 0 && bare < 1 << 20)
      field.fail("{} needs a unit, as in 5% or 2GiB", *options.headroom);
    return {.bytes = field.bytes()};
  }
  if (!(field.fraction() >= 0 && field.fraction() <= 1)) field.fail("must be from 0% to 100%");
  return {.share = field.fraction()};
}

void add_notes(const LayoutSpace& space, const Candidate& candidate, const SearchOptions& options,
               SearchResult& result) {
  const std::vector<std::string> refused = space.refused_keys(candidate);
  if (!refused.empty()) {
    result.notes.push_back(fmt::format("The job's {} is not among what the profile {} supports; --free opens a key.",
                                       join(refused, " and "), result.framework));
  }
  if (const std::string& key = space.choices().pipeline_key; !key.empty()) {
    result.notes.push_back(
        candidate.mesh->degrees().pp > 1
            ? fmt::format("The job's {} asks for a pipeline, so pp 1 is left out; --free pipeline lets it in.", key)
            : fmt::format("The job's degrees leave no GPUs for a pipeline, so its {} is not used.", key));
  }
  const TrainJob job = space.job_of(candidate);
  const Plan plan = plan_training(job, {space.cluster(), space.cost(), false, options.cancel});
  const auto& described = plan.description.get<TrainingDescription>();
  std::ranges::copy(described.notes, std::back_inserter(result.notes));
  std::ranges::move(idle_key_notes(Field(space.choices().rest), job, std::ssize(described.stages)),
                    std::back_inserter(result.notes));
}

/// The default headroom gives way, where it alone would leave no answer.
bool lacks_only_headroom(const SearchResult& result, const SearchOptions& options) {
  return !options.headroom && result.nearest_miss && result.nearest_miss->spare_bytes >= 0;
}

void answer(const LayoutSpace& space, Ranking& ranking, const SearchOptions& options, SearchResult& result) {
  if (space.candidates().empty()) {
    options.cancel.check();
    result.notes.push_back(fmt::format("No layout is valid on {} GPUs: {}", result.gpus, space.obstacle()));
    if (options.sweeping) return;
    throw InputError(result.notes.back());
  }
  const std::vector<Trial> best = ranking.fastest(options.top);
  if (!best.empty()) {
    result.margin = uncertainty_of(space.job_of(*best.front().candidate), space.cluster()).margin;
    result.headroom_bytes = space.choices().headroom.at_peak(best.front().layout.peak_bytes);
  }
  for (const Trial& trial : best) {
    FoundLayout& layout = result.best.emplace_back(trial.layout);
    layout.too_close = &trial != &best.front() && layout.time_s <= best.front().layout.time_s * (1 + result.margin);
  }
  if (best.empty()) {
    const std::optional<Trial> nearest = ranking.smallest();
    options.cancel.check();
    if (!nearest) throw InputError("no layout that the job leaves open is within the planner's limits");
    result.nearest_miss = nearest->layout;
    result.headroom_bytes = space.choices().headroom.at_peak(nearest->layout.peak_bytes);
    if (lacks_only_headroom(result, options)) return;
    if (!options.sweeping) result.on_fewest_gpus = on_fewest_gpus(space.choices(), space.cluster(), options);
    return;
  }
  if (options.front) result.front = trace_front(ranking, result.best.front(), options.cancel);
  add_notes(space, *best.front().candidate, options, result);
  if (best.size() > 1) result.why = explain_lead(space, *best[0].candidate, *best[1].candidate, options.cancel);
}

SearchResult search_within(const Choices& choices, const Cluster& cluster, const SearchOptions& options,
                           Simulations& simulations) {
  const LayoutSpace space(choices, cluster, options.threads, options.cancel);

  SearchResult result{.cluster = cluster.name,
                      .framework = choices.base.framework.name,
                      .gpus = choices.gpus,
                      .layouts = std::ssize(space.candidates()),
                      .notes = choices.notes};
  Ranking ranking(space, options, simulations);
  try {
    answer(space, ranking, options, result);
  } catch (const Cancelled&) {
    result.complete = false;
  }
  result.complete &= !options.cancel.requested();
  result.covered = ranking.covered();
  result.simulated = ranking.simulated();
  result.dropped = ranking.dropped() + space.past_limits();
  if (ranking.dropped() > 0) {
    result.notes.push_back(fmt::format("{} that might have ranked could not be tried. The first: {}",
                                       format_count(ranking.dropped(), "layout"), ranking.first_cause()));
  }
  if (space.past_limits() > 0) {
    result.notes.push_back(
        fmt::format("Too much to plan, for their many or large microbatches: {} of degrees and batch.micro.",
                    format_count(space.past_limits(), "choice")));
  }
  return result;
}

/// A cutoff stands only if the whole top list lies within it.
SearchResult search_after_scouting(Choices choices, const Cluster& cluster, SearchOptions options) {
  Simulations simulations;
  const std::optional<FoundLayout> known = scout(choices, cluster, options, simulations);
  if (!known) return search_within(choices, cluster, options, simulations);
  if (const auto show = options.progress) {
    options.progress = [show, &known](SearchProgress progress) {
      if (!progress.best || known->time_s < progress.best->time_s) progress.best = known;
      show(progress);
    };
  }
  choices.cutoff_s = kFrontReach * known->time_s;
  SearchResult result = search_within(choices, cluster, options, simulations);
  if (!result.complete && (result.best.empty() || known->time_s < result.best.front().time_s))
    result.best.insert(result.best.begin(), *known);
  if (!result.complete || (std::ssize(result.best) == options.top && result.best.back().time_s <= *choices.cutoff_s))
    return result;
  choices.cutoff_s.reset();
  return search_within(choices, cluster, options, simulations);
}

}  // namespace

SearchResult search_layouts(const Value& job, const SearchOptions& given) {
  const auto began = std::chrono::steady_clock::now();
  SearchOptions options = given;
  options.top = std::max(options.top, 1);
  if (options.threads <= 0) options.threads = usable_cores();
  Choices choices = read_choices(job, options.free, options.for_execution);
  const Cluster cluster = cluster_of_job(job, options.for_execution);
  choices.headroom = read_headroom(options, choices.base, cluster);
  SearchResult result = search_after_scouting(choices, cluster, options);
  if (lacks_only_headroom(result, options)) {
    const std::string headroom = format_bytes(result.headroom_bytes);
    options.headroom = "0";
    result = search_layouts(job, options);
    result.notes.push_back(fmt::format(
        "No layout leaves the {} free that the memory error calls for, so these may run out of memory.", headroom));
  }
  result.wall_s = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  return result;
}

}  // namespace meshwright
