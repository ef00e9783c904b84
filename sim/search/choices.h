#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/training/job/supports.h"

namespace meshwright::search {

inline constexpr std::int64_t kMostGpus = 131'072;

/// The memory that a layout must leave free.
struct Headroom {
  double share = 0;  // of its peak
  std::int64_t bytes = 0;

  std::int64_t at_peak(std::int64_t peak_bytes) const {
    return bytes + static_cast<std::int64_t>(share * static_cast<double>(peak_bytes));
  }
};

/// What a job says of each key that can be searched. An empty list leaves the key open.
struct Choices {
  /// The job without those keys, as it was written and as it reads.
  Value rest;
  TrainJob base;
  Supports supports;
  std::int64_t gpus = 0;
  Headroom headroom;
  /// Once a layout is known to fit, those that cannot fit or come within this time need not even be listed.
  std::optional<double> cutoff_s;

  std::vector<std::int64_t> dp, tp, pp, cp, ep, etp, shard, micro, zero, chunks;
  std::vector<bool> sequence_parallel;
  std::vector<Offload> offload;
  std::vector<Recompute> recompute;
  /// As a job gives them.
  std::vector<Value> schedules, splits;
  /// A pipeline key none of whose choices means anything without a pipeline, where pp is open; else empty.
  std::string pipeline_key;

  /// The keys that have one value. It stands even where the framework could not follow it.
  std::vector<std::string> pinned;
  std::vector<std::string> notes;

  bool is_pinned(std::string_view key) const;
};

/// `free` is SearchOptions::free.
Choices read_choices(const Value& job, const std::vector<std::string>& free, bool for_execution);

}  // namespace meshwright::search
