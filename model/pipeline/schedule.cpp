#include "model/pipeline/schedule.h"

#include <algorithm>
#include <filesystem>

#include "model/base/files.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/pipeline/generators.h"
#include "model/pipeline/schedule_csv.h"
#include "model/pipeline/zero_bubble.h"

namespace meshwright {
namespace {

struct NamedSchedule {
  std::string name;
  /// What PyTorch and Paddle call it, without case or punctuation.
  std::vector<std::string> aliases;
  std::int32_t usual_chunks;
  bool any_chunks;
  Schedule (*make)(const PipelineShape&, const ScheduleRequest&);
};

const std::vector<NamedSchedule>& named_schedules() {
  using Counts = const PipelineShape&;
  using Request = const ScheduleRequest&;
  const auto alternate = [](Counts shape, Request) { return one_forward_one_backward_schedule(shape); };
  static const std::vector<NamedSchedule> kSchedules = {
      {"gpipe", {"fthenb"}, 1, true, [](Counts shape, Request) { return gpipe_schedule(shape); }},
      {"1f1b", {}, 1, false, alternate},
      {"interleaved", {"interleaved1f1b", "vpp"}, 2, true, alternate},
      {"zb-h1", {}, 1, false, [](Counts shape, Request) { return handcrafted_zero_bubble_schedule(shape, 1); }},
      {"zb-h2", {}, 1, false, [](Counts shape, Request) { return handcrafted_zero_bubble_schedule(shape, 2); }},
      {"zb-v",
       {"zbvzerobubble"},
       2,
       false,
       [](Counts shape, Request request) { return zero_bubble_v_schedule(shape, request.times, request.cancel); }},
      {"dualpipev", {}, 2, false, [](Counts shape, Request) { return dualpipev_schedule(shape); }},
      {"auto",
       {},
       1,
       true,
       [](Counts shape, Request request) {
         return automatic_schedule(shape, request.max_activations.value_or(shape.ranks), request.times, request.cancel);
       }},
  };
  return kSchedules;
}

std::string plain(std::string_view name) {
  std::string letters = lower(name);
  std::erase_if(letters, [](char letter) { return letter == '-' || letter == '_' || letter == ' '; });
  return letters;
}

const NamedSchedule* find_schedule(std::string_view name) {
  const std::string wanted = plain(name);
  for (const NamedSchedule& named : named_schedules()) {
    if (plain(named.name) == wanted || std::count(named.aliases.begin(), named.aliases.end(), wanted) > 0)
      return &named;
  }
  return nullptr;
}

void check_counts(const NamedSchedule& named, const PipelineShape& shape) {
  if (shape.ranks < 1 || shape.chunks < 1 || shape.microbatches < 1) {
    throw InputError("a schedule needs at least one rank, one chunk and one microbatch");
  }
  if (shape.chunks != named.usual_chunks && !named.any_chunks) {
    throw InputError("{} has {} a rank, not {}; interleaved, gpipe and auto take any number", named.name,
                     format_count(named.usual_chunks, "chunk"), shape.chunks);
  }
  if (shape.ranks > kMostPipelineRanks) {
    throw InputError("{} pipeline ranks are too many; the limit is {}", shape.ranks, kMostPipelineRanks);
  }
  const std::int64_t stages = std::int64_t{shape.ranks} * shape.chunks;
  if (stages > kMostPipelinePasses / shape.microbatches) {
    throw InputError("{} times {} microbatches is too many; the limit is {}", format_count(stages, "stage"),
                     format_count(shape.microbatches), format_count(kMostPipelinePasses));
  }
}

void check_limit(const Schedule& schedule, std::optional<double> limit) {
  if (!limit) return;
  const std::vector<double> peaks = peak_activations(schedule);
  const auto most = std::max_element(peaks.begin(), peaks.end());
  if (*most > *limit + 1e-9) {
    throw InputError(
        "{} holds {:g} microbatches on rank {}, and max_activations is {:g}; schedule auto keeps to a limit",
        schedule.name, *most, most - peaks.begin(), *limit);
  }
}

void check_csv_counts(const Schedule& schedule, const ScheduleRequest& request) {
  if (schedule.ranks() != request.ranks || schedule.microbatches != request.microbatches) {
    throw InputError("{} is for {} and {} microbatches, but the job has {} and {}", schedule.name,
                     format_count(schedule.ranks(), "pipeline rank"), schedule.microbatches, request.ranks,
                     request.microbatches);
  }
  if (request.chunks && schedule.stages() != std::int64_t{*request.chunks} * request.ranks) {
    throw InputError("{} has {} on {}, but chunks is {}", schedule.name, format_count(schedule.stages(), "stage"),
                     format_count(schedule.ranks(), "rank"), *request.chunks);
  }
}

}  // namespace

std::vector<std::int32_t> Schedule::stages_of(std::int32_t rank) const {
  std::vector<std::int32_t> own;
  for (std::int32_t stage = 0; stage < stages(); ++stage) {
    if (rank_of_stage[stage] == rank) own.push_back(stage);
  }
  return own;
}

std::vector<std::int32_t> Schedule::chunks_by_rank() const {
  std::vector<std::int32_t> chunks(ranks());
  for (const std::int32_t rank : rank_of_stage) ++chunks[rank];
  return chunks;
}

std::vector<std::string> schedule_names() {
  std::vector<std::string> names;
  for (const NamedSchedule& named : named_schedules()) names.push_back(named.name);
  return names;
}

Schedule make_schedule(const ScheduleRequest& request) {
  const NamedSchedule* named = find_schedule(request.name);
  if (named == nullptr)
    throw InputError("unknown schedule '{}'; {}", request.name, suggest(request.name, schedule_names()));
  const PipelineShape shape{request.ranks, request.chunks.value_or(named->usual_chunks), request.microbatches};
  check_counts(*named, shape);
  if (request.max_activations.value_or(1) < 1)
    throw InputError("max_activations must be at least 1, a whole microbatch");
  Schedule schedule = named->make(shape, request);
  schedule.name = named->name;
  check_limit(schedule, request.max_activations);
  return schedule;
}

std::optional<Schedule> read_schedule_file(const Field& schedule) {
  if (!schedule || find_schedule(schedule.text()) != nullptr) return std::nullopt;
  std::error_code ignored;
  if (!std::filesystem::exists(schedule.path(), ignored)) {
    if (lower(schedule.text()).ends_with(".csv")) schedule.fail("there is no file {}", schedule.path());
    schedule.fail("'{}' is neither a schedule nor a CSV file; {}", schedule.text(),
                  suggest(schedule.text(), schedule_names()));
  }
  return parse_schedule_csv(read_text_file(schedule.path()), schedule.path());
}

Schedule read_schedule(const Field& options, std::int32_t ranks, std::int32_t microbatches, const ActionTimes& times,
                       CancelToken cancel) {
  ScheduleRequest request{.ranks = ranks, .microbatches = microbatches, .times = times, .cancel = cancel};
  if (options["chunks"]) request.chunks = static_cast<std::int32_t>(options["chunks"].integer(1, kMostPipelinePasses));
  request.name = options["schedule"].text_or(request.chunks.value_or(1) > 1 ? "interleaved" : "1f1b");
  if (const Field limit = options["max_activations"]) {
    const double most = limit.number(1);
    if (plain(request.name) == "auto") request.max_activations = most;
  }
  std::optional<Schedule> from_file = read_schedule_file(options["schedule"]);
  try {
    if (!from_file) return make_schedule(request);
    check_csv_counts(*from_file, request);
    return std::move(*from_file);
  } catch (const InputError& error) {
    options["schedule"].fail(error.what());
  }
}

std::vector<double> peak_activations(const Schedule& schedule) {
  const std::vector<std::int32_t> chunks = schedule.chunks_by_rank();
  std::vector<double> peaks;
  for (std::int32_t rank = 0; rank < schedule.ranks(); ++rank) {
    std::int32_t held = 0;
    std::int32_t most = 0;
    for (const Action& action : schedule.rows[rank]) {
      if (action.phase != Phase::kBackwardWeight) held += action.phase == Phase::kForward ? 1 : -1;
      most = std::max(most, held);
    }
    peaks.push_back(static_cast<double>(most) / chunks[rank]);
  }
  return peaks;
}

char letter_of(Phase phase) {
  if (phase == Phase::kForward) return 'F';
  return phase == Phase::kBackwardInput ? 'I' : phase == Phase::kBackwardWeight ? 'W' : 'B';
}

std::string format_action(const Action& action) {
  return fmt::format("{}{}{}", action.stage, letter_of(action.phase), action.microbatch);
}

}  // namespace meshwright
