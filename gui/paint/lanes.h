#pragma once

#include "gui/models/timeline.h"
#include "gui/paint/scene.h"

namespace meshwright::gui {

/// Draws a timeline's lanes, each across an area, for one window of time.
class LanePainter {
 public:
  LanePainter(Scene& scene, const TracedPlan& traced, const Timeline& timeline, const TimeWindow& window);

  /// `strength` below 1 pushes the lane into the background, and leaves its labels out.
  void work(const QRectF& area, const Lane& lane, Rank rank, double strength = 1);
  void waits(const QRectF& area, const Lane& lane);
  /// All of a class in one area: its own work, and below that its communication. `emphasis` is empty or by track.
  void folded(const QRectF& area, int rank_class, const std::vector<Lane>& emphasis = {});
  void track(const QRectF& area, std::size_t index, const std::vector<Lane>& emphasis);

  static QRectF folded_part(const QRectF& area, const Track& track);
  static std::vector<LegendEntry> legend(const Timeline& timeline);

 private:
  Scene& scene_;
  const TracedPlan& traced_;
  const Timeline& timeline_;
  TimeWindow window_;
};

}  // namespace meshwright::gui
