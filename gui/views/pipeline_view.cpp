#include <algorithm>
#include <cmath>
#include <set>

#include "gui/models/pipeline.h"
#include "gui/models/timeline.h"
#include "gui/views/view.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "sim/kinds/pipeline.h"

namespace meshwright::gui {
namespace {

constexpr double kGutter = 62, kTallestRow = 72, kShortestRow = 5;

struct PipelineData {
  PipelineData(const SharedAnalysis& shared, CancelToken /*cancel*/) : analysis(shared), picture(*shared) {}

  SharedAnalysis analysis;
  PipelinePicture picture;
};

double cost_of(const StagedLayer& layer) { return layer.forward_s + layer.backward_s; }

/// Layers on stages, and the schedule.
class PipelineView : public TimeView {
 public:
  explicit PipelineView(Workspace& workspace) : TimeView(workspace, "pipeline") {}

  bool applies() const override {
    return workspace_.describes<TrainingDescription>() || workspace_.describes<PipelineDescription>();
  }
  Precedence precedence() const override { return Precedence::kThisPlan; }

 private:
  void forget() override { data_.reset(); }
  void refresh(const SharedAnalysis& analysis) override {
    derive(data_, analysis, [this] { moving_.reset(); });
  }

  const PipelinePicture& picture() const { return data_->picture; }
  const Schedule& schedule() const { return picture().planned.schedule; }
  const TracedPlan& traced() const { return data_->analysis->traced; }

  void draw(Scene& scene) override {
    std::optional<QRectF> area = begin(scene, data_ != nullptr);
    if (!area) return;
    if (!picture().layers.empty()) {
      const double spare = area->height() - 64 - kTallestRow * schedule().ranks();
      draw_layers(scene, cut_top(*area, std::clamp(spare, std::min(190.0, area->height() * 0.36), 230.0)));
      cut_top(*area, 10);
    }
    if (schedule().ranks() > 0) draw_schedule(scene, *area);
  }

  void draw_layers(Scene& scene, QRectF area) {
    const std::vector<StagedLayer>& layers = picture().layers;
    std::vector<LegendEntry> entries;
    for (int rank = 0; rank < schedule().ranks() && schedule().ranks() <= kSeriesColours && picture().stages > 1;
         ++rank)
      entries.push_back({fmt::format("pp {}", rank), rank_colour(rank)});
    if (schedule().ranks() > kSeriesColours)
      entries = {{"pp 0", rank_colour(0)},
                 {fmt::format("to pp {}", schedule().ranks() - 1), rank_colour(schedule().ranks() - 1)}};
    scene.heading(area, "Layers",
                  picture().stages > 1 ? "compute for one microbatch; drag a split to move it"
                                       : "compute for one microbatch; raise pp to cut the model into stages",
                  entries);
    cut_left(area, kGutter);
    QRectF footer = cut_bottom(area, 18);
    const QRectF header = cut_top(area, 20);
    strip_ = area;
    double most = 1e-9;
    for (const StagedLayer& layer : layers) most = std::max(most, cost_of(layer));
    scene.y_axis(strip_, 0, most * 1.05, Unit::kSeconds);
    for (int at = 0; at < std::ssize(layers); ++at) draw_layer(scene, at, most * 1.05);
    draw_stages(scene, header);
    for (int stage = 1; stage < picture().stages; ++stage) draw_split(scene, stage);
    cut_left(footer, scene.text(footer, layers.front().name, muted()) + 16);
    cut_right(footer, scene.text(footer, layers.back().name, muted(Qt::AlignRight)) + 16);
    std::vector<std::string> globals;
    for (const StagedLayer& layer : layers) {
      if (layer.global != nullptr)
        globals.push_back(fmt::format("{} ({})", layer.name, format_bytes(layer.global->bytes)));
    }
    if (!globals.empty())
      scene.text(footer, "◆ global output: " + join(globals, ", "), {theme().text, 11, false, Qt::AlignHCenter});
  }

  QColor rank_colour(int rank) const {
    return schedule().ranks() <= kSeriesColours ? series_colour(rank) : ramp_colour(rank / (schedule().ranks() - 1.0));
  }
  int rank_of_stage(int stage) const { return stage < schedule().stages() ? schedule().rank_of_stage[stage] : 0; }
  double x_of_layer(int layer) const {
    return strip_.left() + strip_.width() * layer / static_cast<double>(picture().layers.size());
  }

  void draw_layer(Scene& scene, int at, double most) const {
    const StagedLayer& layer = picture().layers[at];
    const QRectF slot(x_of_layer(at), strip_.top(), x_of_layer(at + 1) - x_of_layer(at), strip_.height());
    const double seam = slot.width() >= 5 ? 1 : 0;
    QRectF bar =
        slot.adjusted(seam, std::min(1 - cost_of(layer) / most, 1 - 2 / slot.height()) * slot.height(), -seam, 0);
    scene.fill(bar, rank_colour(rank_of_stage(layer.stage)), slot.width() >= 8 ? 1.5 : 0);
    std::string tip = fmt::format("{}, on stage {}\nforward {}, backward {}", layer.name, layer.stage,
                                  format_seconds(layer.forward_s), format_seconds(layer.backward_s));
    if (layer.global != nullptr) {
      scene.label({slot.center().x() - 10, bar.top() - 16, 20, 14}, "◆", theme().text);
      tip += fmt::format("\nIts output is global: {}, read by {}", format_bytes(layer.global->bytes),
                         format_count(std::ssize(layer.global->stages), "stage"));
    }
    scene.add({.area = slot, .tip = says(tip)});
  }

  void draw_stages(Scene& scene, const QRectF& header) const {
    const std::vector<StagedLayer>& layers = picture().layers;
    for (int first = 0, end = 0; first < std::ssize(layers); first = end) {
      double cost = 0;
      for (; end < std::ssize(layers) && layers[end].stage == layers[first].stage; ++end) cost += cost_of(layers[end]);
      const QRectF box(x_of_layer(first) + 4, header.top(), x_of_layer(end) - x_of_layer(first) - 8, header.height());
      const std::string time = format_seconds(cost);
      if (!scene.label(box, fmt::format("stage {}: {}", layers[first].stage, time), theme().text))
        scene.label(box, time, theme().text, 10);
    }
  }

  /// The layer that a split stands ahead of, when this many blocks come before it.
  int layer_after(int blocks) const {
    const std::vector<StagedLayer>& layers = picture().layers;
    int at = 0;
    for (int seen = 0; at < std::ssize(layers) && (seen < blocks || (blocks == 0 && !layers[at].is_block)); ++at)
      seen += layers[at].is_block ? 1 : 0;
    return at;
  }

  void draw_split(Scene& scene, int stage) {
    const std::vector<StagedLayer>& layers = picture().layers;
    const bool moves = moving_ && moving_->first == stage;
    const auto first = std::partition_point(layers.begin(), layers.end(),
                                            [&](const StagedLayer& layer) { return layer.stage < stage; });
    const double x =
        std::round(x_of_layer(moves ? layer_after(moving_->second) : static_cast<int>(first - layers.begin())));
    const std::string id = fmt::format("split {}", stage);
    const bool active = moves || scene.is_hovered(id), roomy = strip_.width() / picture().stages >= 24;
    const QColor colour = active ? theme().text : theme().muted;
    if (roomy || active) {
      scene.line({x, strip_.top() - 4}, {x, strip_.bottom()}, colour, active ? 2 : 1);
      scene.fill({x - 2.5, strip_.top() - 18, 6, 16}, colour, 3);
    }
    const double reach = roomy ? 6 : 2;
    scene.add({.area = {x - reach, strip_.top() - 20, 2 * reach, strip_.height() + 20},
               .id = id,
               .tip = says(fmt::format("The split between stages {} and {}\nDrag it, or press Shift and an arrow key",
                                       stage - 1, stage)),
               .drag = [this, stage](QPointF to, bool released) { drag_split(stage, to.x(), released); },
               .nudge = [this, stage](int by) { move_split(stage, picture().blocks_before()[stage] + by); }});
  }

  void drag_split(int stage, double x, bool released) {
    if (!data_ || stage >= picture().stages) return;
    auto [best, most] = picture().split_range(stage);
    for (int blocks = best; blocks <= most; ++blocks) {
      if (std::abs(x_of_layer(layer_after(blocks)) - x) < std::abs(x_of_layer(layer_after(best)) - x)) best = blocks;
    }
    moving_ = {stage, best};
    if (released) move_split(stage, best);
    update();
  }

  void move_split(int stage, int blocks) {
    const auto [least, most] = picture().split_range(stage);
    moving_.reset();
    if (blocks < least || blocks > most || blocks == picture().blocks_before()[stage]) return;
    workspace_.assign({"pipeline.split_spec=" + picture().split_spec(stage, blocks)});
  }

  void draw_schedule(Scene& scene, QRectF area) {
    std::set<Phase> phases;
    for (const std::vector<Action>& row : schedule().rows) {
      for (const Action& action : row) phases.insert(action.phase);
    }
    std::vector<LegendEntry> entries;
    for (const Phase phase : phases) entries.push_back({phase_name(phase), colour_of(phase_name(phase))});
    const bool chunked = schedule().stages() > schedule().ranks();
    if (chunked) entries.push_back({"a later chunk", faded(colour_of("forward"), 0.58)});
    scene.heading(area, "Schedule",
                  fmt::format("{}, {} microbatches, bubble {} on the busiest rank", picture().schedule_name,
                              format_count(schedule().microbatches), format_percent(picture().bubble)),
                  entries);
    cut_bottom(area, 20);
    const double pitch = std::clamp(std::floor(area.height() / schedule().ranks()), kShortestRow, kTallestRow);
    area.setHeight(std::min(area.height(), pitch * schedule().ranks()));
    const double offset = scrolled(scene, area, pitch * schedule().ranks());
    begin_time_plot(scene, area.adjusted(kGutter, 0, 0, 0));
    scene.clipped(area, [&] {
      for (int row = static_cast<int>(offset / pitch); row < schedule().ranks() && row * pitch - offset < area.height();
           ++row)
        draw_row(scene, {area.left(), area.top() + row * pitch - offset, area.width(), pitch}, row);
    });
    finish_time_plot(scene);
  }

  void draw_row(Scene& scene, QRectF area, int row) {
    const Rank rank = picture().planned.ranks[row];
    const Selection& selection = workspace_.selection();
    const bool chosen = traced().has(selection.rank) &&
                        traced().plan.program_of_rank[selection.rank] == traced().plan.program_of_rank[rank];
    const QRectF gutter = cut_left(area, kGutter);
    if (chosen) scene.fill(gutter.adjusted(0, 1, -4, -1), theme().tint, 3);
    if (row % static_cast<int>(std::ceil(13 / area.height())) == 0)
      scene.text(gutter.adjusted(0, 0, -8, 0), fmt::format("pp {}", row), muted(Qt::AlignRight));
    scene.add({.area = gutter,
               .id = fmt::format("row {}", row),
               .tip = says(traced().class_name(traced().class_of(rank))),
               .click = [this, rank](QPointF) { workspace_.select(rank); }});
    const double margin = area.height() >= 20 ? 2 : 0.5;
    const std::vector<std::int32_t> stages = schedule().stages_of(row);
    double drawn_to = area.left() - 1;
    for (std::size_t at = 0; at < schedule().rows[row].size(); ++at) {
      const Action& action = schedule().rows[row][at];
      const TickSpan& span = picture().timetable[row][at];
      const double left = std::max(std::round(x_of(to_seconds(span.start))), area.left());
      const double right = std::min(std::max(std::round(x_of(to_seconds(span.end))), left + 1), area.right());
      // Passes that take turns, as under moe.overlap, share the row: forward above, backward below.
      const std::vector<TickSpan>& spans = picture().timetable[row];
      const bool shares = (at > 0 && spans[at - 1].end > span.start && spans[at - 1].start < span.end) ||
                          (at + 1 < spans.size() && spans[at + 1].start < span.end && spans[at + 1].end > span.start);
      if ((right <= drawn_to && !shares) || right <= left || to_seconds(span.end) < window().begin()) continue;
      drawn_to = right;
      QRectF cell(left, area.top() + margin, right - left - (right - left >= 7 ? 1 : 0), area.height() - 2 * margin);
      if (shares)
        action.phase == Phase::kForward ? cut_bottom(cell, cell.height() / 2) : cut_top(cell, cell.height() / 2);
      const auto chunk = static_cast<double>(std::find(stages.begin(), stages.end(), action.stage) - stages.begin());
      const QColor colour = faded(colour_of(phase_name(action.phase)),
                                  1 - 0.42 * chunk / std::max(1.0, static_cast<double>(stages.size()) - 1));
      scene.fill(cell, colour, cell.width() >= 10 && margin > 1 ? 2 : 0);
      scene.label(cell, std::to_string(action.microbatch), ink_on(colour), cell.width() >= 18 ? 11 : 9);
      const auto [first, last] = picture().planned.kernels[row][at];
      if (chosen && selection.op >= first && selection.op <= last) scene.outline(cell, theme().text, 2, 2);
    }
    scene.add({.area = area,
               .tip = [this, row](QPointF point) { return describe(row, action_at(row, point.x())); },
               .click =
                   [this, row, rank](QPointF point) {
                     const int at = action_at(row, point.x());
                     workspace_.select(at == kNone ? kNone : rank,
                                       at == kNone ? kNone : picture().planned.kernels[row][at].first);
                   }});
  }

  int action_at(int row, double x) const {
    const std::vector<TickSpan>& spans = picture().timetable[row];
    const auto found = std::partition_point(spans.begin(), spans.end(),
                                            [&](const TickSpan& span) { return to_seconds(span.end) < time_at(x); });
    return found != spans.end() && to_seconds(found->start) <= time_at(x + 1) ? static_cast<int>(found - spans.begin())
                                                                              : kNone;
  }

  std::string describe(int row, int at) const {
    if (at == kNone) return "";
    const Action& action = schedule().rows[row][at];
    const TickSpan& span = picture().timetable[row][at];
    return fmt::format("{} of microbatch {}, stage {}\n{}, from {}", phase_name(action.phase), action.microbatch,
                       action.stage, format_seconds(to_seconds(span.end - span.start)),
                       format_seconds(to_seconds(span.start)));
  }

  std::shared_ptr<const PipelineData> data_;
  QRectF strip_;
  /// During a drag: the stage that follows the split, and the blocks before it.
  std::optional<std::pair<int, int>> moving_;
};

}  // namespace

View* make_pipeline_view(Workspace& workspace) { return new PipelineView(workspace); }

}  // namespace meshwright::gui
