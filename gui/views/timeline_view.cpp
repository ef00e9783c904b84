#include <QBoxLayout>
#include <QCheckBox>
#include <QKeyEvent>
#include <QLabel>
#include <QLineEdit>
#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include "gui/app/strings.h"
#include "gui/paint/lanes.h"
#include "gui/views/op_details.h"
#include "gui/views/view.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "sim/kinds/load.h"

namespace meshwright::gui {
namespace {

constexpr double kGutter = 150, kHeaderRow = 22, kTrackRow = 20, kDetails = 70;
constexpr std::size_t kMostArrows = 100;

struct TimelineData {
  TimelineData(const SharedAnalysis& shared, CancelToken cancel)
      : analysis(shared),
        timeline(shared->traced, cancel),
        sent(deliveries(shared->traced, cancel)),
        legend(LanePainter::legend(timeline)) {}

  SharedAnalysis analysis;
  Timeline timeline;
  std::vector<Delivery> sent;
  std::vector<LegendEntry> legend;
};

/// Each class of ranks is a row that opens into its streams.
class TimelineView : public TimeView {
 public:
  explicit TimelineView(Workspace& workspace) : TimeView(workspace, "timeline") {
    query_->setObjectName("find");
    query_->setPlaceholderText("Find ops, such as: all_gather microbatch 3");
    query_->setClearButtonEnabled(true);
    query_->setFixedWidth(300);
    critical_->setObjectName("critical");
    arrows_->setChecked(true);
    found_->setProperty("role", "caption");
    for (QWidget* control : std::initializer_list<QWidget*>{query_, critical_, arrows_, found_}) add_tool("", control);
    tools()->setSpacing(14);
    tools()->addStretch();
    add_tool("W S zoom, A D pan, ? for all keys", new QWidget);
    connect(query_, &QLineEdit::textChanged, this, [this] { emphasize(); });
    connect(query_, &QLineEdit::returnPressed, this, [this] { go_to_next_found(); });
    connect(critical_, &QCheckBox::toggled, this, [this] { emphasize(); });
    connect(arrows_, &QCheckBox::toggled, this, [this] { update(); });
  }

  // Reading from disks shows nowhere else.
  Precedence precedence() const override {
    return workspace_.describes<LoadDescription>() ? Precedence::kThisPlan : Precedence::kLast;
  }

 private:
  void forget() override {
    finder_.cancel();
    data_.reset();
    toggled_.clear();
  }

  void refresh(const SharedAnalysis& analysis) override {
    derive(data_, analysis, [this] {
      emphasis_.clear();
      emphasize();
    });
  }

  const TracedPlan& traced() const { return data_->analysis->traced; }
  const Timeline& timeline() const { return data_->timeline; }
  std::optional<OpRef> selected() const {
    const OpRef ref{workspace_.selection().rank, workspace_.selection().op};
    return data_ && traced().has(ref) && timeline().track_of(traced(), ref) != nullptr ? std::optional(ref)
                                                                                       : std::nullopt;
  }

  void emphasize() {
    const std::string query = query_->text().simplified().toStdString();
    const auto show = [this](std::vector<Lane> lanes) {
      emphasis_ = std::move(lanes);
      std::int64_t count = 0;
      for (const Lane& lane : emphasis_) count += std::ssize(lane.slices());
      found_->setText(emphasis_.empty()
                          ? ""
                          : qt(format_count(count, "op") +
                               (query_->text().isEmpty() || count == 0 ? "" : "; Enter goes to the next")));
      changed();
    };
    finder_.cancel();
    if (!data_ || (query.empty() && !critical_->isChecked())) return show({});
    finder_.start(
        [data = data_, query](CancelToken) {
          return query.empty() ? critical_ops(*data->analysis, data->timeline)
                               : search_ops(data->analysis->traced, data->timeline, query);
        },
        show, on_failure());
  }

  bool is_open(int rank_class) const { return open_by_default_ != toggled_.contains(rank_class); }
  int tracks_in(int rank_class) const {
    return static_cast<int>(timeline().first_track[rank_class + 1] - timeline().first_track[rank_class]);
  }

  void lay_out(double height) {
    const int classes = traced().classes();
    const auto tracks = static_cast<double>(timeline().tracks.size());
    // Decided without the details drawer, so that selecting an op never folds the rows.
    open_by_default_ = tracks > classes && classes * kHeaderRow + tracks * 13 <= height;
    track_row_ =
        open_by_default_ ? std::clamp(std::floor((height - classes * kHeaderRow) / tracks), 13.0, 30.0) : kTrackRow;
    const double folded = std::clamp(std::floor(height / classes), 22.0, tracks > classes ? 120.0 : 48.0);
    tops_.assign(1, 0);
    for (int at = 0; at < classes; ++at)
      tops_.push_back(tops_.back() + (is_open(at) ? kHeaderRow + tracks_in(at) * track_row_ : folded));
  }

  QRectF area_of_class(int at) const {
    return {rows_.left(), rows_.top() + tops_[at] - offset_, rows_.width(), tops_[at + 1] - tops_[at]};
  }

  QRectF area_of_track(const Track& track) const {
    const QRectF whole = area_of_class(track.rank_class).adjusted(kGutter, 0, 0, 0);
    if (!is_open(track.rank_class)) return LanePainter::folded_part(whole.adjusted(0, 4, 0, -3), track);
    const auto row = static_cast<double>(&track - &timeline().tracks[timeline().first_track[track.rank_class]]);
    return {whole.left(), whole.top() + kHeaderRow - 2 + row * track_row_, whole.width(), track_row_ - 2};
  }

  void draw(Scene& scene) override {
    std::optional<QRectF> area = begin(scene, data_ != nullptr);
    if (!area) return;
    if (timeline().tracks.empty())
      return scene.message(*area, "No rank has anything to do", "The plan's step is empty.");
    std::span<const Delivery> arrows = arrows_->isChecked() ? sent_in_window() : std::span<const Delivery>();
    QRectF header = *area;
    const QRectF hint(cut_right(header, 120).topLeft(), QSizeF(120, 18));
    if (arrows.size() > kMostArrows) {
      scene.text(hint, "Zoom in for arrows", muted(Qt::AlignRight));
      arrows = {};
    }
    scene.legend(header, data_->legend);
    area->setTop(header.top());
    cut_top(*area, 6);
    lay_out(area->height() - 20);
    if (selected()) {
      draw_op_details(scene, cut_bottom(*area, kDetails), traced(), *selected(), [this](OpRef ref) { go_to(ref); });
      cut_bottom(*area, 4);
    }
    cut_bottom(*area, 20);
    area->setHeight(std::min(area->height(), tops_.back()));
    rows_ = *area;
    offset_ = scrolled(scene, rows_, tops_.back());
    const QRectF plot = rows_.adjusted(kGutter, 0, 0, 0);
    begin_time_plot(scene, plot);
    LanePainter lanes(scene, traced(), timeline(), window());
    scene.clipped(rows_, [&] {
      int at = static_cast<int>(std::upper_bound(tops_.begin(), tops_.end(), offset_) - tops_.begin()) - 1;
      for (; at < traced().classes() && tops_[at] < offset_ + rows_.height(); ++at) draw_class(scene, lanes, at);
    });
    scene.clipped(plot, [&] {
      for (const Delivery& one : arrows)
        scene.arrow(point_of(one.send, one.start), point_of(one.receive, one.end), theme().muted);
      if (selected()) draw_selection(scene, *selected());
    });
    finish_time_plot(scene);
  }

  void draw_class(Scene& scene, LanePainter& lanes, int at) {
    const QRectF whole = area_of_class(at);
    const QRectF title(whole.left(), whole.top() + 1, kGutter - 6, kHeaderRow - 2);
    const Rank chosen = workspace_.selection().rank;
    if (traced().has(chosen) && traced().class_of(chosen) == at) scene.fill(title, theme().tint, 3);
    scene.line(whole.topLeft(), whole.topRight(), theme().line);
    scene.label({title.left(), title.top(), 14, title.height()}, is_open(at) ? "▾" : "▸", theme().muted, 12);
    scene.text(title.adjusted(16, 0, 0, 0), traced().class_name(at), {.bold = whole.height() > 2 * kHeaderRow});
    const std::int64_t alike = std::ssize(traced().trace.classes[at].ranks);
    scene.add(
        {.area = title,
         .id = fmt::format("class {}", at),
         .tip = says(
             traced().class_name(at) +
             (alike > 1 ? fmt::format("\nThese {} ranks do the same at the same times.", format_count(alike)) : "")),
         .click = [this, at](QPointF) {
           if (toggled_.erase(at) == 0) toggled_.insert(at);
         }});
    std::set<int> named;
    // Backwards, so that the compute stream lies on top of its band.
    for (std::size_t index = timeline().first_track[at + 1]; index-- > timeline().first_track[at];) {
      const Track& track = timeline().tracks[index];
      const QRectF row = area_of_track(track);
      if (!row.intersects(rows_)) continue;
      if (is_open(at)) {
        const QRectF name(whole.left() + 16, row.top(), kGutter - 26, row.height());
        scene.text(name, track.name, {.size = 11});
        scene.text(name, fmt::format("stream {}", track.stream), muted(Qt::AlignRight, 10));
        if (emphasis_.empty()) lanes.waits(row, track.waits);
      } else if (track.band > 0 && row.height() >= 10 && named.insert(track.band).second) {
        scene.text({whole.left(), row.top(), kGutter - 10, row.height()}, track.name, muted(Qt::AlignRight));
      }
      lanes.track(row, index, emphasis_);
    }
    scene.add(
        {.area = whole.adjusted(kGutter, 0, 0, 0),
         .id = "",
         .tip = [this, at](QPointF point) { return op_at(at, point) ? op_summary(traced(), *op_at(at, point)) : ""; },
         .click =
             [this, at](QPointF point) {
               const OpRef ref = op_at(at, point).value_or(OpRef{kNone, kNone});
               workspace_.select(ref.rank, ref.index);
             }});
  }

  std::optional<OpRef> op_at(int rank_class, QPointF point) const {
    const double time = time_at(point.x()), pixel = time_at(point.x() + 1) - time;
    for (const auto& [lane, reach] :
         {std::pair(&Track::work, 0.0), std::pair(&Track::work, 3 * pixel), std::pair(&Track::waits, 0.0)}) {
      for (std::size_t index = timeline().first_track[rank_class]; index < timeline().first_track[rank_class + 1];
           ++index) {
        const Track& track = timeline().tracks[index];
        const Slice* slice =
            area_of_track(track).adjusted(0, -1, 0, 1).contains(point) ? (track.*lane).near(time, reach) : nullptr;
        if (slice != nullptr) return OpRef{traced().rank_of(rank_class), slice->op};
      }
    }
    return std::nullopt;
  }

  QPointF point_of(OpRef ref, Nanoseconds time) const {
    return {x_of(to_seconds(time)), area_of_track(*timeline().track_of(traced(), ref)).center().y()};
  }

  std::span<const Delivery> sent_in_window() const {
    const std::vector<Delivery>& sent = data_->sent;
    const auto starting = [&](double time) {
      return std::partition_point(sent.begin(), sent.end(),
                                  [&](const Delivery& one) { return to_seconds(one.start) < time; });
    };
    return {starting(window().begin()), starting(window().end())};
  }

  void draw_selection(Scene& scene, OpRef ref) const {
    const Nanoseconds busy = traced().busy_from(ref), end = traced().times(ref.rank).end[ref.index];
    const QRectF row = area_of_track(*timeline().track_of(traced(), ref));
    const double left = x_of(to_seconds(busy));
    scene.outline(QRectF(left, row.top(), x_of(to_seconds(end)) - left, row.height()).adjusted(-2, -2, 2, 2),
                  theme().text, 2, 2);
    for (const Delivery& one : data_->sent) {
      if (is_same(one.send, ref) || is_same(one.receive, ref))
        scene.arrow(point_of(one.send, one.start), point_of(one.receive, one.end), theme().text, 1.5);
    }
    if (const std::optional<OpRef> cause = working_cause(traced(), ref)) {
      const Nanoseconds from = std::min(traced().times(cause->rank).end[cause->index], busy);
      scene.arrow(point_of(*cause, from), point_of(ref, busy), theme().bad, 1.5);
    }
  }

  bool is_same(OpRef a, OpRef b) const {
    return a.index == b.index && traced().class_of(a.rank) == traced().class_of(b.rank);
  }

  void go_to(OpRef ref) {
    const double start = to_seconds(traced().busy_from(ref)), end = to_seconds(traced().times(ref.rank).end[ref.index]);
    if (end < window().begin() || start > window().end())
      workspace_.show_time(window().panned(window().share_of(start) - 0.5));
    workspace_.select(ref.rank, ref.index);
    const int rank_class = traced().class_of(ref.rank);
    if (rank_class + 1 < std::ssize(tops_)) reveal(tops_[rank_class], tops_[rank_class + 1] - tops_[rank_class]);
  }

  void go_to_next_found() {
    using Place = std::pair<Nanoseconds, std::size_t>;  // a start, and a track
    Place after{-1, 0};
    if (const std::optional<OpRef> ref = selected())
      after = {traced().busy_from(*ref) + 1, timeline().track_of(traced(), *ref) - timeline().tracks.data()};
    std::optional<std::pair<Place, OpIndex>> next, first;
    for (std::size_t track = 0; track < emphasis_.size(); ++track) {
      const std::vector<Slice>& slices = emphasis_[track].slices();
      const auto consider = [&](auto& best, auto slice) {
        if (slice != slices.end() && (!best || Place(slice->start, track) < best->first))
          best = {{slice->start, track}, slice->op};
      };
      consider(first, slices.begin());
      consider(next, std::partition_point(slices.begin(), slices.end(),
                                          [&](const Slice& s) { return Place(s.start + 1, track) <= after; }));
    }
    if (!next) next = first;
    if (next) go_to({traced().rank_of(timeline().tracks[next->first.second].rank_class), next->second});
  }

  void step_along_track(int by) {
    if (!selected()) {
      const Track& track = timeline().tracks.front();
      return go_to({traced().rank_of(track.rank_class), track.work.near(window().begin(), window().total())->op});
    }
    const OpRef ref = *selected();
    const std::vector<Slice>& slices = timeline().track_of(traced(), ref)->work.slices();
    const auto at =
        std::partition_point(slices.begin(), slices.end(), [&](const Slice& s) { return s.op < ref.index; }) -
        slices.begin() + by;
    if (at >= 0 && at < std::ssize(slices)) go_to({ref.rank, slices[at].op});
  }

  void step_across_tracks(OpRef ref, int by) {
    const auto at = timeline().track_of(traced(), ref) - timeline().tracks.data() + by;
    if (at < 0 || at >= std::ssize(timeline().tracks)) return;
    const Track& track = timeline().tracks[at];
    go_to({traced().rank_of(track.rank_class),
           track.work.near(to_seconds(traced().busy_from(ref)), 2 * window().total())->op});
  }

  void follow_forwards(OpRef ref) {
    const auto sent = std::find_if(data_->sent.begin(), data_->sent.end(),
                                   [&](const Delivery& one) { return is_same(one.send, ref); });
    sent != data_->sent.end() ? go_to(sent->receive) : step_along_track(1);
  }

  void keyPressEvent(QKeyEvent* event) override {
    const int key = event->key();
    const std::optional<OpRef> ref = selected();
    if (!data_ || timeline().tracks.empty()) return TimeView::keyPressEvent(event);
    if (key == Qt::Key_Slash || event->matches(QKeySequence::Find)) return query_->setFocus();
    if (key == Qt::Key_C) return critical_->toggle();
    if (key == Qt::Key_Comma || key == Qt::Key_Period) return step_along_track(key == Qt::Key_Comma ? -1 : 1);
    if (ref && (key == Qt::Key_Up || key == Qt::Key_Down)) return step_across_tracks(*ref, key == Qt::Key_Up ? -1 : 1);
    if (ref && key == Qt::Key_BracketRight) return follow_forwards(*ref);
    if (ref && key == Qt::Key_BracketLeft) return go_to(working_cause(traced(), *ref).value_or(*ref));
    if (!ref || key != Qt::Key_F) return TimeView::keyPressEvent(event);
    const double start = to_seconds(traced().busy_from(*ref)),
                 end = to_seconds(traced().times(ref->rank).end[ref->index]);
    zoom_to(start - 2 * (end - start), end + 2 * (end - start));
  }

  QLineEdit* query_ = new QLineEdit;
  QCheckBox* critical_ = new QCheckBox("Critical path");
  QCheckBox* arrows_ = new QCheckBox("Arrows");
  QLabel* found_ = new QLabel;
  std::shared_ptr<const TimelineData> data_;
  /// By track: the ops that were found, or are critical. Empty if neither is asked for.
  std::vector<Lane> emphasis_;
  Background finder_;
  std::set<int> toggled_;
  bool open_by_default_ = false;
  std::vector<double> tops_;  // of each class, then the end of the last
  QRectF rows_;
  double offset_ = 0, track_row_ = kTrackRow;
};

}  // namespace

View* make_timeline_view(Workspace& workspace) { return new TimelineView(workspace); }

}  // namespace meshwright::gui
