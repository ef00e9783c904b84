#include "gui/paint/lanes.h"

#include <algorithm>
#include <array>

namespace meshwright::gui {
namespace {

constexpr int kNarrowestLabelled = 34;
constexpr double kBackground = 0.2;

}  // namespace

LanePainter::LanePainter(Scene& scene, const TracedPlan& traced, const Timeline& timeline, const TimeWindow& window)
    : scene_(scene), traced_(traced), timeline_(timeline), window_(window) {}

void LanePainter::work(const QRectF& area, const Lane& lane, Rank rank, double strength) {
  // Worked out on first use, by category, by the microbatch's parity and by fullness.
  std::vector<std::array<std::array<QColor, kFullBar>, 2>> shades(timeline_.categories.size());
  const QRect row = area.toRect();
  scene_.painter.setRenderHint(QPainter::Antialiasing, false);
  for (const Bar& bar : lane.bars(window_, row.width())) {
    QColor& colour = shades[bar.slice->category][bar.slice->odd][bar.fullness - 1];
    if (!colour.isValid()) {
      const double fullness = 0.2 + 0.8 * bar.fullness / kFullBar;
      colour = faded(colour_of(timeline_.categories[bar.slice->category]),
                     strength * fullness * (bar.slice->odd ? 0.86 : 1));
    }
    const int width = bar.right - bar.left;
    const QRect box(row.left() + bar.left, row.top(), bar.whole && width > 4 ? width - 1 : width, row.height());
    scene_.painter.fillRect(box, colour);
    if (bar.whole && width >= kNarrowestLabelled && strength == 1)
      scene_.label(box, std::string(kind_of(*traced_.at({rank, bar.slice->op}).op)), ink_on(colour));
  }
}

void LanePainter::waits(const QRectF& area, const Lane& lane) {
  const QRect row = area.toRect();
  scene_.painter.setRenderHint(QPainter::Antialiasing, false);
  for (const Bar& bar : lane.bars(window_, row.width())) {
    if (bar.fullness > 1)
      scene_.painter.fillRect(row.left() + bar.left, row.center().y(), bar.right - bar.left, 1, theme().faint);
  }
}

void LanePainter::track(const QRectF& area, std::size_t index, const std::vector<Lane>& emphasis) {
  const Track& shown = timeline_.tracks[index];
  const Rank rank = traced_.rank_of(shown.rank_class);
  work(area, shown.work, rank, emphasis.empty() ? 1 : kBackground);
  if (!emphasis.empty()) work(area, emphasis[index], rank);
}

void LanePainter::folded(const QRectF& area, int rank_class, const std::vector<Lane>& emphasis) {
  for (std::size_t index = timeline_.first_track[rank_class + 1]; index-- > timeline_.first_track[rank_class];)
    track(folded_part(area, timeline_.tracks[index]), index, emphasis);
}

QRectF LanePainter::folded_part(const QRectF& area, const Track& track) {
  // The first band is three times as tall as the others.
  const auto edge = [&](int band) {
    return area.top() + std::round(area.height() * (band > 0 ? band + 2 : 0) / (track.bands + 2));
  };
  const double top = edge(track.band), height = edge(track.band + 1) - top;
  return {area.left(), top, area.width(), height >= 4 && track.bands > 1 ? height - 1 : height};
}

std::vector<LegendEntry> LanePainter::legend(const Timeline& timeline) {
  std::vector<LegendEntry> own, groups;
  for (const std::string& name : timeline.categories) {
    const bool is_group = std::any_of(timeline.tracks.begin(), timeline.tracks.end(),
                                      [&](const Track& t) { return t.communicates && t.name == name; });
    (is_group ? groups : own).push_back({is_group ? name + " traffic" : name, colour_of(name)});
  }
  own.insert(own.end(), groups.begin(), groups.end());
  return own;
}

}  // namespace meshwright::gui
