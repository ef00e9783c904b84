#include <QBoxLayout>
#include <QComboBox>
#include <QSlider>
#include <algorithm>
#include <cmath>

#include "gui/app/strings.h"
#include "gui/models/reshard.h"
#include "gui/views/view.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/plan/text.h"
#include "model/reshard/description.h"

namespace meshwright::gui {
namespace {

using api::StrategyCost;

constexpr int kMostBlocks = 24;
constexpr double kStrategiesHeight = 118;

struct ReshardData {
  ReshardData(const SharedAnalysis& shared, CancelToken cancel)
      : analysis(shared),
        job(api::reshard_sides(shared->simulated.job, {cancel})),
        blocks(shared->plan().ranks(), kMostBlocks),
        steps(reshard_steps(shared->traced, blocks, cancel)) {
    for (const ReshardStep& step : steps) {
      for (const auto& [ends, bytes] : step.arrows) whole.arrows[ends] += bytes;
    }
  }

  SharedAnalysis analysis;
  ReshardJob job;
  RankBlocks blocks;
  std::vector<ReshardStep> steps;
  ReshardStep whole;
};

/// A tensor before and after, the transfers between, and what each strategy would cost.
class ReshardView : public View {
 public:
  explicit ReshardView(Workspace& workspace) : View(workspace, "reshard") {
    tensor_->setObjectName("tensor");
    tensor_->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
    tensor_->setMinimumContentsLength(14);
    step_->setObjectName("step");
    step_->setPageStep(1);
    add_tool("Tensor", tensor_, 3);
    add_tool("Rows", rows_);
    add_tool("Columns", columns_);
    add_tool("Step", step_, 2);
    for (QComboBox* dims : {rows_, columns_}) {
      dims->setMinimumWidth(76);
      connect(dims, &QComboBox::activated, this, [this, dims] { choose_dims(dims); });
    }
    connect(tensor_, &QComboBox::activated, this, [this] { choose_tensor(); });
    connect(step_, &QSlider::valueChanged, this, [this] { changed(); });
  }

  bool applies() const override { return workspace_.describes<ReshardDescription>(); }
  Precedence precedence() const override { return Precedence::kThisPlan; }

 private:
  void forget() override {
    data_.reset();
    comparer_.cancel();
    tensor_->clear();
    step_->setValue(0);
  }

  void refresh(const SharedAnalysis& analysis) override {
    costs_.clear();
    changed();
    comparer_.start(
        [analysis](CancelToken cancel) {
          return api::compare_strategies(analysis->simulated.job, analysis->time_s(), {cancel});
        },
        [this](std::vector<StrategyCost> costs) {
          costs_ = std::move(costs);
          changed();
        },
        on_failure());
    derive(data_, analysis, [this] {
      QStringList names;
      for (const Tensor& tensor : data_->job.tensors) names << qt(tensor.name);
      const auto kept = static_cast<int>(names.indexOf(tensor_->currentText()));
      tensor_->clear();
      tensor_->addItems(names);
      tensor_->setCurrentIndex(std::max(kept, 0));
      step_->setRange(0, static_cast<int>(data_->steps.size()));
      choose_tensor();
    });
  }

  const Tensor& tensor() const { return data_->job.tensors[tensor_->currentIndex()]; }

  void choose_tensor() {
    if (!data_) return;
    dims_ = telling_dims(data_->job, tensor_->currentIndex());
    for (QComboBox* box : {rows_, columns_}) {
      box->clear();
      for (std::size_t dim = 0; dim < tensor().shape.size(); ++dim) box->addItem(qt(fmt::format("dim {}", dim)));
      box->setEnabled(tensor().shape.size() > 1);
    }
    cut_tiles();
  }

  void choose_dims(const QComboBox* changed_box) {
    if (!data_) return;
    const ShownDims before = std::exchange(dims_, {rows_->currentIndex(), columns_->currentIndex()});
    if (dims_.rows == dims_.columns)
      dims_ = changed_box == rows_ ? ShownDims{dims_.rows, before.rows} : ShownDims{before.columns, dims_.columns};
    cut_tiles();
  }

  void cut_tiles() {
    rows_->setCurrentIndex(dims_.rows);
    columns_->setCurrentIndex(dims_.columns);
    before_ = tiles_of(data_->job.src, tensor_->currentIndex(), dims_);
    after_ = tiles_of(data_->job.dst, tensor_->currentIndex(), dims_);
    changed();
  }

  QColor rank_colour(Rank rank) const {
    const RankBlocks& blocks = data_->blocks;
    return series_colour(blocks.of(rank));
  }
  bool any_lit(const std::vector<Rank>& ranks) const {
    return std::any_of(ranks.begin(), ranks.end(), [&](Rank rank) { return is_lit(rank); });
  }
  bool has_focus_rank() const { return !workspace_.selection().lit.empty() || workspace_.selection().rank != kNone; }

  void draw(Scene& scene) override {
    std::optional<QRectF> area = begin(scene, data_ != nullptr);
    if (!area) return;
    draw_strategies(scene, cut_bottom(*area, kStrategiesHeight));
    cut_bottom(*area, 6);
    QRectF key = cut_bottom(*area, 20);
    scene.text(key,
               "A tile names the ranks that hold it, in the colour of the first.   ×2: two replicas.   Hatched: "
               "partial values.   Wider arrows carry more bytes.",
               muted(Qt::AlignHCenter));
    const double side = std::floor(area->width() * 0.33);
    draw_side(scene, cut_left(*area, side), "Before", data_->job.src, before_);
    draw_side(scene, cut_right(*area, side), "After", data_->job.dst, after_);
    draw_transfers(scene, area->adjusted(22, 0, -22, -4));
  }

  void draw_side(Scene& scene, QRectF area, const std::string& title, const Arrangement& side,
                 const std::vector<Tile>& tiles) {
    const Arrangement::Form& form = side.forms[tensor_->currentIndex()];
    const Shape& shape = tensor().shape;
    scene.heading(
        area, title,
        fmt::format("{} {}{}", format_shape(shape), name_of(form.dtype), shape.size() > 2 ? ", other dims at 0" : ""));
    scene.text(cut_top(area, 14).translated(0, -6), form.layout ? describe(*form.layout) : side.description,
               muted(Qt::AlignLeft, 12));
    const auto size = [&](int dim) { return dim == kNone ? 1.0 : static_cast<double>(shape[dim]); };
    if (tiles.empty()) return scene.message(area, "No elements", "");
    area.adjust(0, 2, 0, -4);
    for (std::size_t at = 0; at < tiles.size(); ++at) {
      const Tile& tile = tiles[at];
      const auto x = [&](std::int64_t index) {
        return std::round(area.left() + area.width() * static_cast<double>(index) / size(dims_.columns));
      };
      const auto y = [&](std::int64_t index) {
        return std::round(area.top() + area.height() * static_cast<double>(index) / size(dims_.rows));
      };
      const QRectF box(QPointF(x(tile.columns.start), y(tile.rows.start)),
                       QPointF(x(tile.columns.end()), y(tile.rows.end())));
      if (box.isEmpty()) continue;
      draw_tile(scene, box, tile, form);
      scene.add({.area = box,
                 .id = fmt::format("{} {}", title, at),
                 .tip = [this, &tile, &form](QPointF) { return describe_tile(tile, form); },
                 .click = [this, &tile](QPointF) { workspace_.select(tile.ranks[0]); },
                 .lights = [&tile](QPointF) { return tile.ranks; }});
    }
  }

  void draw_tile(Scene& scene, QRectF box, const Tile& tile, const Arrangement::Form& form) const {
    const bool lit = any_lit(tile.ranks), roomy = std::min(box.width(), box.height()) >= 8;
    const QColor colour = faded(rank_colour(tile.ranks[0]), has_focus_rank() && !lit ? 0.25 : 1), ink = ink_on(colour);
    if (roomy) box.adjust(1, 1, -1, -1);
    scene.fill(box, colour, roomy ? 3 : 0);
    for (double at = 0; form.terms > 1 && roomy && at < box.width() + box.height(); at += 9) {
      const double across = std::min(at, box.width()), down = std::min(at, box.height());
      scene.line(box.topLeft() + QPointF(across, at - across), box.topLeft() + QPointF(at - down, down),
                 mixed(colour, ink, 0.2));
    }
    if (lit && roomy) scene.outline(box, theme().text, 2, 3);
    const std::int64_t replicas = std::ssize(tile.ranks) / form.terms;
    std::string note = replicas > 1 ? fmt::format("×{}", replicas) : "";
    if (form.terms > 1) note = fmt::format("{} of {} terms {}", name_of(form.reduction), form.terms, note);
    const std::string ranks = short_ranks(tile.ranks), full = (tile.ranks.size() > 1 ? "ranks " : "rank ") + ranks;
    if (box.width() < 44 && box.height() > 4 * box.width()) {
      scene.painter.save();
      scene.painter.translate(box.center());
      scene.painter.rotate(-90);
      scene.label({-box.height() / 2, -box.width() / 2, box.height(), box.width()}, full + "  " + note, ink,
                  box.width() >= 14 ? 11 : 8);
      return scene.painter.restore();
    }
    const bool two_lines = !note.empty() && box.height() >= 40;
    const QRectF first = box.translated(0, two_lines ? -8 : 0);
    const std::string tail = two_lines || note.empty() ? "" : "  " + note;
    if (!scene.label(first, full + tail, ink, 13) && !scene.label(first, full + tail, ink, 11) &&
        !scene.label(first, ranks + tail, ink, 10))
      scene.label(first, ranks, ink, 9);
    if (two_lines) scene.label(box.translated(0, 9), note, ink);
  }

  std::string describe_tile(const Tile& tile, const Arrangement::Form& form) const {
    std::string text = (tile.ranks.size() > 1 ? "Ranks " : "Rank ") + short_ranks(tile.ranks);
    for (const auto& [dim, kept] : {std::pair(dims_.rows, tile.rows), std::pair(dims_.columns, tile.columns)}) {
      if (dim != kNone)
        text += fmt::format("\ndim {}: {} to {}", dim, format_count(kept.start), format_count(kept.end() - 1));
    }
    return form.terms > 1
               ? text + fmt::format("\nThe tensor is the {} of {} partial terms.", name_of(form.reduction), form.terms)
               : text;
  }

  void draw_transfers(Scene& scene, QRectF area) {
    const RankBlocks& blocks = data_->blocks;
    const int number = step_->value();
    const ReshardStep& step = number == 0 ? data_->whole : data_->steps[number - 1];
    double total = 0, most = 1;
    for (const auto& [ends, bytes] : step.arrows) {
      total += bytes;
      most = std::max(most, bytes);
    }
    const std::string title =
        number == 0 ? "All transfers" : fmt::format("Step {} of {}: {}", number, data_->steps.size(), step.title);
    const std::string moved = total > 0 ? format_bytes(std::llround(total)) +
                                              (data_->job.tensors.size() > 1 ? " of all tensors" : " between ranks")
                                        : "nothing leaves its rank";
    const QRectF top = cut_top(area, 22);
    scene.text(top, title, {.size = 13, .bold = true, .align = Qt::AlignHCenter});
    scene.text(cut_top(area, 20),
               number == 0 ? fmt::format("{}, in {}", moved, format_count(std::ssize(data_->steps), "step")) : moved,
               muted(Qt::AlignHCenter, 12));
    const Plan& plan = data_->analysis->plan();
    const OpRef ref = step.example;
    scene.add({.area = top,
               .id = title,
               .tip = says(number == 0
                               ? ""
                               : op_text(plan, plan.program_of(ref.rank), *data_->analysis->traced.at(ref).op, ref.rank)
                                     .substr(0, 600))});

    const double pitch = area.height() / blocks.count,
                 width = std::max(34.0, scene.width_of(blocks.name(blocks.count - 1), muted()) + 12);
    const auto middle = [&](int block) { return area.top() + (block + 0.5) * pitch; };
    std::vector<bool> lit;
    for (int block = 0; block < blocks.count; ++block) lit.push_back(any_lit(blocks.ranks_in(block)));
    const double widest = std::clamp(60.0 / static_cast<double>(step.arrows.size() + 1), 1.0, 4.0);
    for (const auto& [ends, bytes] : step.arrows) {
      QColor colour = series_colour(ends.first);
      colour.setAlphaF(has_focus_rank() && !lit[ends.first] && !lit[ends.second] ? 0.08F : 0.85F);
      scene.arrow({area.left() + width, middle(ends.first)}, {area.right() - width - 1, middle(ends.second)}, colour,
                  0.6 + widest * bytes / most, true);
    }
    for (const int block : step.local)
      scene.line({area.left() + width, middle(block)}, {area.right() - width, middle(block)}, series_colour(block), 2,
                 Qt::DotLine);
    const double height = std::min(pitch - 1, 26.0);
    for (const bool sends : {true, false}) {
      for (int block = 0; block < blocks.count; ++block) {
        const QRectF box(sends ? area.left() : area.right() - width, middle(block) - height / 2, width, height);
        const QColor colour = faded(series_colour(block), has_focus_rank() && !lit[block] ? 0.25 : 1);
        scene.fill(box, colour, 3);
        scene.label(box, blocks.name(block), ink_on(colour), height >= 14 ? 11 : 9);
        scene.add({.area = box,
                   .id = fmt::format("{} {}", sends ? "from" : "to", block),
                   .tip = says(describe_block(step, block)),
                   .click = [this, first = block * blocks.width](QPointF) { workspace_.select(first); },
                   .lights = [&blocks, block](QPointF) { return blocks.ranks_in(block); }});
      }
    }
  }

  std::string describe_block(const ReshardStep& step, int block) const {
    double sent = 0, received = 0;
    for (const auto& [ends, bytes] : step.arrows) {
      sent += ends.first == block ? bytes : 0;
      received += ends.second == block ? bytes : 0;
    }
    return fmt::format("Rank {}\nsends {}, receives {}", data_->blocks.name(block), format_bytes(std::llround(sent)),
                       format_bytes(std::llround(received)));
  }

  void draw_strategies(Scene& scene, QRectF area) {
    scene.line(area.topLeft(), area.topRight(), theme().line);
    cut_top(area, 8);
    const double column = std::floor((area.width() - 170) / 3);
    QRectF titles = cut_top(area, 24);
    scene.text(cut_left(titles, 170), "Strategies", {.size = 13, .bold = true});
    for (const char* title : {"Time", "Most bytes into a rank; | is the lower bound", "Scratch"})
      scene.text(cut_left(titles, column).adjusted(0, 0, -8, 0), title, muted());
    if (costs_.empty()) scene.text(cut_top(area, 28), "Planning each strategy…", muted());
    StrategyCost most;
    for (const StrategyCost& cost : costs_) {
      most.time_s = std::max(most.time_s, cost.time_s);
      most.received_bytes = std::max(most.received_bytes, cost.received_bytes);
      most.scratch_bytes = std::max(most.scratch_bytes, cost.scratch_bytes);
    }
    for (const StrategyCost& cost : costs_) draw_strategy(scene, cut_top(area, 28), cost, most, column);
  }

  void draw_strategy(Scene& scene, QRectF row, const StrategyCost& cost, const StrategyCost& most, double column) {
    const bool in_use = data_->analysis->described<ReshardDescription>()->strategy == cost.name;
    if (in_use || scene.is_hovered(cost.name))
      scene.fill(row.adjusted(-6, 1, 6, -1), in_use ? theme().tint : theme().panel, 4);
    scene.add({.area = row,
               .id = cost.name,
               .tip = says(cost.refusal.empty() ? "Click to use this strategy" : cost.refusal),
               .click = [this, name = cost.name](QPointF) { workspace_.assign({"strategy=" + name}); }});
    QRectF name = cut_left(row, 170);
    cut_left(name, scene.text(name, cost.name, {.bold = in_use}) + 8);
    if (in_use) scene.text(name, "in use", muted());
    if (!cost.refusal.empty()) return void(scene.text(row, cost.refusal, muted(Qt::AlignLeft, 12)));
    const auto bar = [&](double value, double largest, const std::string& text) {
      QRectF cell = cut_left(row, column).adjusted(0, 8, -84, -8);
      const double scale = largest > 0 ? cell.width() / largest : 0;
      scene.fill({cell.left(), cell.top(), std::max(2.0, value * scale), cell.height()},
                 in_use ? theme().accent : theme().faint, 2);
      scene.text({cell.left() + value * scale + 7, cell.top(), 76, cell.height()}, text);
      return std::pair(cell, scale);
    };
    bar(cost.time_s, most.time_s, format_seconds(cost.time_s));
    const auto [cell, scale] = bar(static_cast<double>(cost.received_bytes), static_cast<double>(most.received_bytes),
                                   format_bytes(cost.received_bytes));
    const double bound =
        cell.left() + static_cast<double>(std::min(cost.lower_bound_bytes, most.received_bytes)) * scale;
    scene.line({bound, cell.top() - 3}, {bound, cell.bottom() + 3}, theme().text, 2);
    bar(static_cast<double>(cost.scratch_bytes), static_cast<double>(most.scratch_bytes),
        format_bytes(cost.scratch_bytes));
  }

  QComboBox *tensor_ = new QComboBox, *rows_ = new QComboBox, *columns_ = new QComboBox;
  QSlider* step_ = new QSlider(Qt::Horizontal);
  std::shared_ptr<const ReshardData> data_;
  ShownDims dims_;
  std::vector<Tile> before_, after_;
  std::vector<StrategyCost> costs_;
  Background comparer_;
};

}  // namespace

View* make_reshard_view(Workspace& workspace) { return new ReshardView(workspace); }

}  // namespace meshwright::gui
