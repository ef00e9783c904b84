#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/collective/collective_job.h"
#include "model/plan/trace.h"

/// What each rank did and when. Simulated, executed and imported runs all project onto it.
namespace meshwright {

/// Stored as numbers, so new ones go last.
enum class Category : std::uint8_t {
  kMatmul,
  kAttention,
  kOtherKernel,
  kOptimizer,
  kCommunication,
  kCopy,
  kDataLoading,
  kHost,  // the device has nothing to do until the host launches more
};
inline constexpr int kCategories = 8;
std::string_view name_of(Category category);
inline bool is_compute(Category category) { return category <= Category::kOptimizer; }

inline constexpr StreamId kHostStream = -1;

struct Slice {
  Nanoseconds start = 0;
  Nanoseconds end = 0;
  std::int32_t name = 0;  // into RankTimeline::names
  StreamId stream = 0;
  Category category = Category::kOtherKernel;
  /// The rest is for communication.
  CollectiveOp op = CollectiveOp::kSendRecv;
  std::int32_t group = kNone;  // into RankTimeline::groups; kNone if the trace does not say
  std::int64_t bytes = 0;      // of the whole buffer, as nccl-tests count it; 0 if the trace does not say
  Nanoseconds waited = 0;      // from its start until its last peer came

  bool operator==(const Slice&) const = default;
};

struct ProcessGroup {
  std::string name;
  std::vector<Rank> members;

  bool operator==(const ProcessGroup&) const = default;
};

struct StepSpan {
  std::int64_t number = 0;
  Nanoseconds start = 0;
  Nanoseconds end = 0;

  bool operator==(const StepSpan&) const = default;
};

/// One rank, or a class of equivalent ones, for which the first stands.
struct RankTimeline {
  std::vector<Rank> ranks;
  std::string host;
  std::string device;
  std::vector<std::string> names;
  std::vector<ProcessGroup> groups;
  /// The whole, steady steps, in order; never empty. Slices may lie outside them.
  std::vector<StepSpan> steps;
  std::vector<Slice> slices;  // by start

  bool operator==(const RankTimeline&) const = default;
};

struct Timeline {
  enum class Origin : std::uint8_t { kPlan, kGpuTrace, kCpuTrace };

  Origin origin = Origin::kPlan;
  Rank world = 0;
  /// By their first rank. A profiler trace may cover only some ranks.
  std::vector<RankTimeline> ranks;

  bool operator==(const Timeline&) const = default;
};

inline double seconds_of(Nanoseconds time) { return static_cast<double>(time) * 1e-9; }

/// Each step's time, as the mean over the ranks that have it.
std::vector<double> step_times(const Timeline& timeline);

}  // namespace meshwright
