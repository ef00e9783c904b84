#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gui/models/analysis.h"
#include "gui/models/axes.h"

namespace meshwright::gui {

struct Slice {
  Nanoseconds start = 0;
  Nanoseconds end = 0;
  OpIndex op = 0;
  std::uint16_t category = 0;  // into Timeline::categories
  bool odd = false;            // its microbatch is, which sets neighbours apart
};

/// A run of pixel columns: one slice that is wide enough to see, or one that stands for many.
struct Bar {
  int left = 0;
  int right = 0;
  const Slice* slice = nullptr;
  bool whole = false;
  /// How much of these columns is busy, from 1 to kFullBar.
  int fullness = 0;
};
inline constexpr int kFullBar = 4;

/// Slices in time order that never overlap.
class Lane {
 public:
  /// Moves a slice that starts too early, as the medians of a measured trace can.
  void add(Slice slice);
  const std::vector<Slice>& slices() const { return slices_; }

  /// Takes time in proportion to `width`, however many slices there are.
  std::vector<Bar> bars(const TimeWindow& window, int width) const;
  /// The slice at a time, else the nearest within `reach`.
  const Slice* near(double time_s, double reach_s) const;

 private:
  std::size_t first_ending_after(double time, std::size_t from) const;

  std::vector<Slice> slices_;
  std::vector<Nanoseconds> busy_before_ = {0};
};

/// What a class of ranks did on one stream: its own work, or its communication in one group.
struct Track {
  int rank_class = 0;
  StreamId stream = 0;
  std::string name;
  bool communicates = false;
  /// A folded class has a band for its own work, then one for each group. Tracks of one name share a band.
  int band = 0;
  int bands = 1;
  Lane work;
  Lane waits;  // for a late peer, ahead of the same op's work
};

/// A send and the receive that takes it.
struct Delivery {
  OpRef send;
  OpRef receive;
  Nanoseconds start = 0;
  Nanoseconds end = 0;
};

struct Timeline {
  Timeline(const TracedPlan& traced, CancelToken cancel);

  /// Null for an op that does no work.
  const Track* track_of(const TracedPlan& traced, OpRef ref) const;
  /// For each track, the slices that pass.
  std::vector<Lane> filtered(const TracedPlan& traced, const std::function<bool(OpRef)>& passes) const;

  /// By class; a class's own work comes first.
  std::vector<Track> tracks;
  /// The first track of each class, then the number of tracks.
  std::vector<std::size_t> first_track;
  /// What the slices are for: phases, and the names of groups.
  std::vector<std::string> categories;
  std::int64_t ops = 0;
};

/// The messages that each class's first rank sends, by start. Empty if there are too many to be of use.
std::vector<Delivery> deliveries(const TracedPlan& traced, CancelToken cancel);

/// The ops whose name, group or label has every word of the query.
std::vector<Lane> search_ops(const TracedPlan& traced, const Timeline& timeline, const std::string& query);
std::vector<Lane> critical_ops(const Analysis& analysis, const Timeline& timeline);

/// A phase as the legends spell it.
std::string phase_name(Phase phase);

}  // namespace meshwright::gui
