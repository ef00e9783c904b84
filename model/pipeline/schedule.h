#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/base/field.h"
#include "model/plan/op.h"

/// A pipeline schedule is a table of actions, a row for each pipeline rank. Stages are numbered along the whole model,
/// and a rank holds one or more of them, its chunks.
namespace meshwright {

inline constexpr std::int64_t kMostPipelineRanks = 4096;
/// Stages times microbatches.
inline constexpr std::int64_t kMostPipelinePasses = 250'000;

struct Action {
  /// kForward, then kBackward, or kBackwardInput and kBackwardWeight.
  Phase phase = Phase::kForward;
  std::int32_t stage = 0;
  std::int32_t microbatch = 0;

  bool operator==(const Action&) const = default;
};

struct Schedule {
  std::string name;
  std::int32_t microbatches = 0;
  std::vector<std::int32_t> rank_of_stage;
  std::vector<std::vector<Action>> rows;

  std::int32_t ranks() const { return static_cast<std::int32_t>(rows.size()); }
  std::int32_t stages() const { return static_cast<std::int32_t>(rank_of_stage.size()); }
  std::vector<std::int32_t> stages_of(std::int32_t rank) const;
  std::vector<std::int32_t> chunks_by_rank() const;
};

/// Seconds for one microbatch through a rank's whole share, and for one hop between ranks.
struct ActionTimes {
  double forward = 1;
  double backward_input = 1;
  double backward_weight = 1;
  double transfer = 0;
};

struct ScheduleRequest {
  /// One of schedule_names().
  std::string name = "1f1b";
  std::int32_t ranks = 1;
  std::int32_t microbatches = 1;
  /// Stages a rank; else the schedule's usual number.
  std::optional<std::int32_t> chunks;
  /// A schedule that holds more than this is refused. For `auto` it defaults to `ranks`, as 1F1B holds.
  std::optional<double> max_activations;
  /// Only the searched schedules, auto and zb-v, depend on these.
  ActionTimes times;
  CancelToken cancel;
};

std::vector<std::string> schedule_names();
/// Throws InputError with the reason if the schedule cannot take these counts.
Schedule make_schedule(const ScheduleRequest& request);
/// Reads the keys `schedule` (a name or a CSV file), `chunks` and `max_activations` of a map that may be absent.
/// The caller checks that map for unknown keys.
Schedule read_schedule(const Field& options, std::int32_t ranks, std::int32_t microbatches,
                       const ActionTimes& times = {}, CancelToken cancel = {});
/// The schedule in the CSV file that the field names; nothing if it is absent or names a schedule.
std::optional<Schedule> read_schedule_file(const Field& schedule);

/// For each rank, the most microbatches between forward and input gradient. One chunk's counts 1/chunks.
std::vector<double> peak_activations(const Schedule& schedule);

/// F, B, I or W.
char letter_of(Phase phase);
/// As PyTorch spells it: 2F7.
std::string format_action(const Action& action);

}  // namespace meshwright
