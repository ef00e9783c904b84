#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/base/record.h"
#include "model/plan/plan.h"
#include "sim/timeline/breakdown.h"

/// A step in named parts that mean the same for a prediction and for a trace.
namespace meshwright {

inline constexpr std::string_view kBubblePart = "bubble";
inline constexpr std::string_view kStragglersPart = "stragglers";
/// The GPU has work queued, and waits for something that the trace does not show.
inline constexpr std::string_view kStallsPart = "stalls";

/// Names communication by its process group and op, such as "dp all_reduce".
class PartNames {
 public:
  /// The names will be the same for all these timelines. With the plan that one of them comes from, the groups of
  /// a trace take the names of the plan's groups that have the same members. All must outlive it.
  PartNames(const std::vector<const Timeline*>& timelines, const Plan* plan);

  /// Empty if it cannot be told.
  std::string group(const RankTimeline& rank, std::int32_t group, CollectiveOp op) const;
  std::string part(const RankTimeline& rank, std::int32_t group, CollectiveOp op) const;
  /// Whether waiting there is waiting for another pipeline stage.
  bool joins_stages(const RankTimeline& rank, std::int32_t group, CollectiveOp op) const;

 private:
  std::string planned_group(const std::vector<Rank>& members, CollectiveOp op) const;

  const Plan* plan_;
  std::vector<std::int32_t> stage_of_rank_;  // empty without a pipeline
  std::set<std::pair<CollectiveOp, std::string>> planned_;
  std::set<const RankTimeline*> of_plan_;
  std::set<CollectiveOp> without_groups_;
};

struct RankParts {
  Rank rank = 0;
  std::string host;
  double step_s = 0;
  double waiting_s = 0;  // for late peers: the bubble and the stragglers
  Named<double> parts;   // they sum to the step

  double operator[](std::string_view part) const;
  void add(std::string_view part, double seconds);
  void add(const RankParts& other, double weight);
};

RankParts parts_of(const Timeline& timeline, const RankTimeline& rank, const PartNames& names);
RankParts mean_of(const std::vector<RankParts>& ranks);
/// Compute first, then communication by name, then the kinds of waiting.
void put_in_order(Named<double>& parts);

/// The ranks that the others wait for.
struct Straggler {
  std::vector<Rank> ranks;  // the latest first
  std::string host;
  double wait_s = 0;  // how much longer a typical other rank waits in a step
  /// The part in which it spends most beyond the others, and how much. Empty if it works no longer than they do.
  std::string part;
  double excess_s = 0;

  /// "the others wait 12 ms a step for rank 3 on node7, which spends ..."
  std::string sentence() const;
};

/// `ranks` may also be the changes from one run to another.
std::optional<Straggler> find_straggler(const std::vector<RankParts>& ranks, double step_s);

}  // namespace meshwright
