#include "gui/views/trace_pictures.h"

#include <algorithm>
#include <cmath>

#include "model/base/units.h"

namespace meshwright::gui {
namespace {

constexpr double kTallestRow = 44;
constexpr int kNarrowestLabelled = 60;

/// The colours of the other views, for what is nearest in meaning.
QColor colour_of_category(Category category) {
  constexpr const char* kLike[kCategories] = {"forward", "input gradient", "recompute", "optimizer", "dp", "tp", "pp",
                                              "host"};
  return colour_of(kLike[static_cast<int>(category)]);
}
QColor waiting_colour() { return faded(colour_of_category(Category::kCommunication), 0.35); }

QColor colour_of_part(std::string_view name) {
  for (int category = 0; category < kCategories; ++category) {
    if (name == name_of(static_cast<Category>(category))) return colour_of_category(static_cast<Category>(category));
  }
  if (name == kBubblePart || name == kStragglersPart) return waiting_colour();
  return name == "not explained" || name == kStallsPart ? theme().faint : colour_of_category(Category::kCommunication);
}

std::string name_of_slice(const RankTimeline& rank, const meshwright::Slice& slice) {
  return slice.category == Category::kCommunication ? std::string(name_of(slice.op)) : rank.names[slice.name];
}

void draw_lane(Scene& scene, const QRectF& area, const StepLanes::Row& row, const Lane& lane,
               const TimeWindow& window) {
  const QRect box = area.toRect();
  const bool waits = &lane == &row.waits;
  scene.painter.setRenderHint(QPainter::Antialiasing, false);
  for (const Bar& bar : lane.bars(window, box.width())) {
    const QColor full = waits ? waiting_colour() : colour_of_category(static_cast<Category>(bar.slice->category));
    const QColor colour = bar.fullness == kFullBar ? full : faded(full, 0.2 + 0.8 * bar.fullness / kFullBar);
    const QRect part(box.left() + bar.left, box.top(), bar.right - bar.left, box.height());
    scene.painter.fillRect(part, colour);
    if (bar.whole && !waits && &lane != &row.host && part.width() >= kNarrowestLabelled && part.height() >= 13)
      scene.label(part, name_of_slice(*row.source, row.source->slices[bar.slice->op]), ink_on(colour), 10);
  }
}

void add_tips(Scene& scene, const QRectF& area, const StepLanes::Row& row, std::vector<const Lane*> lanes,
              const TimeWindow& window) {
  scene.add({.area = area, .tip = [area, &row, lanes, window](QPointF point) -> std::string {
               constexpr std::size_t kLongestName = 120;
               const double time_s = window.time_at((point.x() - area.left()) / area.width());
               for (const Lane* lane : lanes) {
                 const Slice* found = lane->near(time_s, window.span() / area.width());
                 if (found == nullptr) continue;
                 const meshwright::Slice& slice = row.source->slices[found->op];
                 return fmt::format(
                     "{}\nrank {}, {}: {}{}{}", name_of_slice(*row.source, slice).substr(0, kLongestName), row.rank,
                     name_of(slice.category), format_seconds(seconds_of(slice.end - slice.start)),
                     slice.bytes > 0 ? " for " + format_bytes(slice.bytes) : "",
                     slice.waited > 0 ? "\nof which waiting for peers: " + format_seconds(seconds_of(slice.waited))
                                      : "");
               }
               return "";
             }});
}

void draw_row(Scene& scene, QRectF area, const StepLanes::Row& row, const TimeWindow& window) {
  const QRectF below = cut_bottom(area, std::round(area.height() * 0.4));
  draw_lane(scene, area, row, row.host, window);
  draw_lane(scene, area, row, row.work, window);
  draw_lane(scene, below, row, row.waits, window);
  draw_lane(scene, below, row, row.communication, window);
  add_tips(scene, area, row, {&row.work, &row.host}, window);
  add_tips(scene, below, row, {&row.communication, &row.waits}, window);
}

}  // namespace

std::vector<LegendEntry> step_legend(const std::vector<StepLanes>& steps) {
  std::array<bool, kCategories> seen{};
  bool waits = false;
  for (const StepLanes& step : steps) {
    for (const StepLanes::Row& row : step.rows) {
      waits = waits || !row.waits.slices().empty();
      for (const Lane* lane : {&row.host, &row.work, &row.communication}) {
        for (const Slice& slice : lane->slices()) seen[slice.category] = true;
      }
    }
  }
  std::vector<LegendEntry> entries;
  for (int index = 0; index < kCategories; ++index) {
    const auto category = static_cast<Category>(index);
    if (seen[index]) entries.push_back({std::string(name_of(category)), colour_of_category(category)});
  }
  if (waits) entries.push_back({"waiting for peers", waiting_colour()});
  return entries;
}

void draw_steps(Scene& scene, QRectF area, const std::vector<StepLanes>& steps, const TimeWindow& window) {
  constexpr double kGap = 10, kLeastHeight = 34;
  double rows = 0;
  for (const StepLanes& step : steps) rows += static_cast<double>(std::max<std::size_t>(step.rows.size(), 1));
  const double pitch =
      std::floor(std::min(kTallestRow, (area.height() - kGap * static_cast<double>(steps.size())) / rows));
  for (const StepLanes& step : steps) {
    QRectF block =
        cut_top(area, std::max(pitch * static_cast<double>(step.rows.size()), std::min(kLeastHeight, area.height())));
    cut_top(area, kGap);
    const QRectF name = cut_left(block, 74);
    scene.text(name.translated(0, -8), step.title, muted());
    scene.text(name.translated(0, 8), format_seconds(step.step_s), {.bold = true});
    QRectF ranks = cut_left(block, kStepGutter - name.width()).adjusted(0, 0, -6, 0);
    scene.add({.area = name, .id = step.title + " step"});
    if (step.rows.empty()) {
      const double width = std::clamp(window.share_of(step.step_s), 0.0, 1.0) * block.width();
      scene.fill({block.left(), block.top() + 4, width, block.height() - 8}, theme().faint, 2);
    }
    for (const StepLanes::Row& row : step.rows) {
      const QRectF label = cut_top(ranks, pitch);
      if (pitch >= 11) scene.text(label, fmt::format("rank {}", row.rank), muted(Qt::AlignRight, 10));
      draw_row(scene, cut_top(block, pitch).adjusted(0, 0, 0, pitch > 8 ? -2 : 0), row, window);
    }
  }
}

void draw_walk(Scene& scene, QRectF area, const Walk& walk, const std::string& first, const std::string& second) {
  // A step of the walk that would be too thin to see joins the rest.
  constexpr double kLeastShare = 0.002, kTallest = 22;
  const auto most_rows = static_cast<std::size_t>(std::max(4.0, area.height() / 14) - 3);
  std::vector<double> sizes;
  for (const Walk::Part& part : walk.parts) sizes.push_back(std::abs(part.change_s));
  std::ranges::sort(sizes, std::greater());
  const double least_s = std::max(kLeastShare * walk.second_s, sizes.size() > most_rows ? sizes[most_rows] : 0);
  std::vector<Walk::Part> parts;
  Walk::Part rest{"the rest"};
  for (const Walk::Part& part : walk.parts) {
    if (std::abs(part.change_s) > least_s) {
      parts.push_back(part);
    } else {
      rest = {rest.name, rest.first_s + part.first_s, rest.second_s + part.second_s, rest.change_s + part.change_s};
    }
  }
  if (parts.size() < walk.parts.size()) parts.push_back(rest);
  double so_far = walk.first_s, most = std::max({walk.first_s, walk.second_s, 1e-12});
  for (const Walk::Part& part : parts) most = std::max(most, so_far += part.change_s);
  const double pitch =
      std::min(kTallest, std::floor(area.height() / static_cast<double>(parts.size() + (first.empty() ? 1 : 2))));
  const auto draw = [&](const std::string& name, double from_s, double to_s, const QColor& colour,
                        const std::string& amount, const std::string& tip, bool bold) {
    QRectF row = cut_top(area, pitch);
    scene.add({.area = row, .id = "walk " + name, .tip = says(tip)});
    scene.text(cut_left(row, kStepGutter).adjusted(0, 0, -6, 0), name, {.size = 11, .bold = bold});
    scene.text(cut_right(row, 72), amount, {.size = 11, .bold = bold, .align = Qt::AlignRight});
    const auto x_of = [&](double time_s) {
      return std::round(row.left() + std::max(time_s, 0.0) / most * row.width());
    };
    const double left = x_of(std::min(from_s, to_s));
    scene.fill({left, row.top() + 2, std::max(1.0, x_of(std::max(from_s, to_s)) - left), pitch - 4}, colour, 1);
    if (name != second) scene.line({x_of(to_s), row.bottom() - 2}, {x_of(to_s), row.bottom() + 2}, theme().muted);
  };
  if (!first.empty()) draw(first, 0, walk.first_s, theme().faint, format_seconds(walk.first_s), "", true);
  so_far = walk.first_s;
  for (const Walk::Part& part : parts) {
    const std::string sign = first.empty() ? "" : part.change_s < 0 ? "−" : "+";
    draw(part.name, so_far, so_far + part.change_s, part.name == rest.name ? theme().faint : colour_of_part(part.name),
         sign + format_seconds(std::abs(part.change_s)),
         first.empty() ? format_percent(part.second_s / walk.second_s) + " of the step"
                       : fmt::format("{}: {}\n{}: {}", first, format_seconds(part.first_s), second,
                                     format_seconds(part.second_s)),
         part.name == walk.blamed);
    so_far += part.change_s;
  }
  draw(second, 0, walk.second_s, theme().muted, format_seconds(walk.second_s), "", true);
}

}  // namespace meshwright::gui
