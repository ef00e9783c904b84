#include "report/sim.h"

#include "model/base/text.h"
#include "model/base/units.h"
#include "report/figures.h"
#include "report/job.h"
#include "report/style.h"
#include "sim/kinds/train.h"

namespace meshwright::report {
namespace {

std::string more_or_fewer(double ratio) {
  const double percent = 100 * (ratio - 1);
  return percent >= 0.05    ? good(fmt::format("{:.1f}% more", percent))
         : percent <= -0.05 ? bad(fmt::format("{:.1f}% fewer", -percent))
                            : "as many";
}

/// Steps of different sizes compare only by their tokens per second.
std::string change_in_step(const api::Simulated& before, const api::Simulated& after, std::optional<double> speedup) {
  const auto tokens = [](const api::Simulated& run) {
    return run.job.plan.description.get<TrainingDescription>().tokens;
  };
  if (speedup && tokens(before) != tokens(after)) {
    return fmt::format("changes a step from {} to {}, and gives {} tokens per second", format_count(tokens(before)),
                       format_count(tokens(after), "token"), more_or_fewer(*speedup));
  }
  const double from = before.prediction.simulation.time_s;
  const double to = after.prediction.simulation.time_s;
  return to < from   ? good(fmt::format("saves {} per step", format_seconds(from - to)))
         : to > from ? bad(fmt::format("costs {} per step", format_seconds(to - from)))
                     : "leaves the time as it is";
}

std::string verdict_of(const api::Simulated& before, const api::Simulated& after) {
  const auto* earlier = before.prediction.figures.get_if<TrainingPrediction>();
  const auto* later = after.prediction.figures.get_if<TrainingPrediction>();
  std::optional<double> speedup;
  if (earlier && later && earlier->tokens_per_s > 0 && later->tokens_per_s > 0)
    speedup = later->tokens_per_s / earlier->tokens_per_s;
  std::string verdict = change_in_step(before, after, speedup);
  const Rank ranks = before.job.plan.ranks(), new_ranks = after.job.plan.ranks();
  if (ranks == new_ranks) return verdict;
  verdict +=
      fmt::format(", on {} in place of {}", format_count(new_ranks, speedup ? "GPU" : "rank"), format_count(ranks));
  if (speedup) verdict += fmt::format(", each with {} tokens per second", more_or_fewer(*speedup * ranks / new_ranks));
  return verdict;
}

std::string difference_text(const api::Simulated& before, const api::Simulated& after) {
  const auto figures = [](const api::Simulated& run) { return api::simulated_record(run.job, run.prediction).summary; };
  const auto* training = after.prediction.figures.get_if<TrainingPrediction>();
  // What the change itself brings up, such as a key that does nothing.
  const auto* earlier = before.prediction.figures.get_if<TrainingPrediction>();
  std::string notes;
  for (const std::string& note : training&& earlier ? training->notes : std::vector<std::string>()) {
    if (std::ranges::count(earlier->notes, note) == 0) notes += printable(note) + "\n";
  }
  return figures_side_by_side("as given", figures(before), "changed", figures(after)) +
         fmt::format("\n{} {}{}.\n", printable(join(after.changes, " ")), verdict_of(before, after),
                     training && !training->fits ? ", and " + bad("does not fit in memory") : "") +
         notes;
}

}  // namespace

std::string simulation_report(const api::SimResult& result, bool explains) {
  return joined_paragraphs(
      {sim_headline(result.job, result.prediction),
       result.vs ? difference_text(result, *result.vs) : sim_report(result.job, result.prediction, explains)});
}

}  // namespace meshwright::report
