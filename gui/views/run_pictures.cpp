#include "gui/views/run_pictures.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "api/runs.h"
#include "gui/paint/lanes.h"
#include "gui/views/trace_pictures.h"
#include "model/base/units.h"
#include "sim/timeline/projection.h"

namespace meshwright::gui {
namespace {

constexpr int kMostRanksDrawn = 8;
constexpr double kDifferenceRow = 22;

// Not the colours of forward and backward, which stand beside them.
QColor first_colour() { return theme().faint; }
QColor second_colour() { return series_colour(5); }

std::string name_in_pair(const RunPair& pair, std::size_t at) {
  if (pair.sweep) return at == 0 ? "predicted" : "measured";
  const RunRecord& record = pair.runs[at]->run.record;
  const RunId first = pair.runs[0]->run.record.id;
  if (first == 0 || pair.runs.back()->run.record.prediction_id == first) return at == 0 ? "predicted" : "measured";
  return fmt::format("run {}", record.id);
}

void draw_timelines(Scene& scene, QRectF area, const RunPair& pair) {
  double longest = 0;
  for (const auto& shown : pair.runs) {
    longest = std::max(longest, shown->run.record.time_s.value_or(0));
    for (std::size_t at = 0; shown->timeline && at < shown->timeline->tracks.size(); ++at)
      longest = std::max(longest, to_seconds(shown->timeline->tracks[at].work.slices().back().end));
  }
  const TimeWindow window(longest);
  if (const auto& timeline = pair.runs.back()->timeline) scene.legend(area, LanePainter::legend(*timeline));
  area.adjust(0, 4, 0, -18);
  scene.x_axis(area.adjusted(78, 0, 0, 0), 0, window.total(), Unit::kSeconds);
  const double share = area.height() / static_cast<double>(pair.runs.size());
  for (std::size_t at = 0; at < pair.runs.size(); ++at) {
    const ShownRun& shown = *pair.runs[at];
    QRectF rows = cut_top(area, share).adjusted(0, 0, 0, -6);
    const QRectF name = cut_left(rows, 78);
    scene.text(name.translated(0, -8), name_in_pair(pair, at), muted());
    scene.text(name.translated(0, 8), shown.run.record.time_s ? format_seconds(*shown.run.record.time_s) : "no time",
               {.bold = true});
    if (!shown.timeline || shown.timeline->tracks.empty()) {
      scene.text(rows.adjusted(8, 0, 0, 0), "This run has no trace.", muted());
      continue;
    }
    LanePainter lanes(scene, *shown.traced, *shown.timeline, window);
    const int ranks = std::min(shown.traced->plan.ranks(), kMostRanksDrawn);
    const double pitch = std::floor(rows.height() / ranks);
    for (int row = 0; row < ranks; ++row) {
      const Rank rank = static_cast<Rank>(std::int64_t{row} * shown.traced->plan.ranks() / ranks);
      const QRectF lane = cut_top(rows, pitch).adjusted(0, 0, 0, -1);
      if (shown.traced->has(rank)) lanes.folded(lane, shown.traced->class_of(rank));
      scene.add({.area = lane, .tip = says(fmt::format("rank {}", rank))});
    }
  }
}

void draw_differences(Scene& scene, QRectF area, std::string_view title, const std::vector<Difference>& rows,
                      const RunPair& pair) {
  scene.heading(area, title, "", {{name_in_pair(pair, 0), first_colour()}, {name_in_pair(pair, 1), second_colour()}});
  const auto shown = std::min(rows.size(), static_cast<std::size_t>(std::max(0.0, area.height() / kDifferenceRow)));
  double most = 1e-12;
  for (std::size_t at = 0; at < shown; ++at) most = std::max({most, rows[at].first.own_s, rows[at].second.own_s});
  for (std::size_t at = 0; at < shown; ++at) {
    const Difference& row = rows[at];
    QRectF line = cut_top(area, kDifferenceRow);
    scene.add({.area = line,
               .id = fmt::format("{} {}", title, at),
               .tip = says(fmt::format("{}\n{} against {}\nWaiting for late peers, not counted: {} against {}",
                                       row.name, format_seconds(row.first.own_s), format_seconds(row.second.own_s),
                                       format_seconds(row.first.waited_s), format_seconds(row.second.waited_s)))});
    scene.text(cut_right(line, 66), (row.change_s() < 0 ? "−" : "+") + format_seconds(std::abs(row.change_s())),
               {.align = Qt::AlignRight});
    const QRectF bars = cut_right(line, line.width() * 0.2);
    scene.text(line.adjusted(0, 0, -8, 0), row.name);
    scene.fill({bars.left(), bars.top() + 4, std::max(1.0, bars.width() * row.first.own_s / most), 6}, first_colour(),
               1);
    scene.fill({bars.left(), bars.top() + 11, std::max(1.0, bars.width() * row.second.own_s / most), 6},
               second_colour(), 1);
  }
}

void draw_traces(Scene& scene, QRectF area, const RunPair& pair) {
  const QRectF right = cut_right(area, area.width() * 0.44).adjusted(22, 0, 0, 0);
  const std::vector<std::string>& findings = pair.summary.findings;
  const std::string verdict = pair.comparison ? pair.comparison->cause : findings.empty() ? "" : findings.front();
  cut_top(area, scene.paragraph({area.topLeft(), QSizeF(area.width(), 48)}, verdict) + 4);
  scene.legend(area, step_legend(pair.steps));
  area.adjust(0, 4, 0, -18);
  const TimeWindow window(std::max(pair.steps.front().end_s, pair.steps.back().end_s));
  scene.x_axis(area.adjusted(kStepGutter, 0, 0, 0), 0, window.total(), Unit::kSeconds);
  draw_steps(scene, area, pair.steps, window);
  if (pair.comparison && pair.comparison->walk)
    return draw_walk(scene, right, *pair.comparison->walk, pair.steps.front().title, pair.steps.back().title);
  if (pair.comparison) return;
  draw_walk(scene, right, walk_through(pair.summary.breakdown), "", pair.steps.back().title);
}

void draw_sweep(Scene& scene, QRectF area, const RunPair& pair) {
  std::vector<Difference> sizes;
  for (const CollectiveResult& row : pair.sweep->results)
    sizes.push_back({format_bytes(row.bytes), {.own_s = row.predicted_time_s.value_or(0)}, {.own_s = row.time_s}});
  std::ranges::reverse(sizes);
  draw_differences(scene, cut_right(area, area.width() * 0.6).adjusted(22, 0, 0, 0), "By size", sizes, pair);
  scene.heading(area, "Measured against predicted");
  scene.paragraph(area, pair.sweep->cause);
}

}  // namespace

ShownRun::ShownRun(LoadedRun loaded, CancelToken cancel) : run(std::move(loaded)) {
  if (!run.plan || run.trace.classes.empty()) return;
  traced.emplace(*run.plan, run.trace);
  timeline.emplace(*traced, cancel);
}

RunPair::RunPair(const api::Storage& storage, const std::vector<RunId>& ids, CancelToken cancel) {
  api::CompareRequest request{.run = std::to_string(ids.front()), .storage = storage};
  if (ids.size() > 1) request.other = std::to_string(ids.back());
  api::CompareResult result;
  try {
    if (request.other || api::has_prediction(api::show_run({request.run, storage}).record))
      result = api::compare(request, {cancel});
  } catch (const InputError& error) {
    if (request.other) throw;
    problem = error.what();
  }
  if (result.loaded.empty()) result.loaded.push_back(api::open_run(ids.front(), storage));
  for (LoadedRun& run : result.loaded) runs.push_back(std::make_unique<ShownRun>(std::move(run), cancel));
  comparison = std::move(result.comparison);
  sweep = std::move(result.sweep);
  const RunRecord& last = runs.back()->run.record;
  summary = read_summary(last);
  if (last.mode == "suite") suite = suite_result_from(last);

  if (std::ranges::all_of(runs, [](const auto& shown) { return shown->run.imported.ranks.empty(); })) return;
  for (const auto& shown : runs) {
    LoadedRun& run = shown->run;
    const auto timeline = std::make_shared<const meshwright::Timeline>(shown->traced ? timeline_of(*run.plan, run.trace)
                                                                                     : std::move(run.imported));
    const std::optional<Rank> slow = comparison ? comparison->slow_rank : std::nullopt;
    steps.emplace_back(name_in_pair(*this, steps.size()), run.record.time_s.value_or(0), timeline,
                       ranks_to_draw(*timeline, slow));
  }
}

void draw_runs(Scene& scene, QRectF area, const RunPair& pair) {
  const RunRecord& last = pair.runs.back()->run.record;
  if (!pair.problem.empty()) scene.text(cut_top(area, 20), "No prediction: " + pair.problem, {theme().bad});
  if (!pair.steps.empty()) return draw_traces(scene, area, pair);
  if (pair.sweep) return draw_sweep(scene, area, pair);
  if (!pair.comparison) {
    if (!last.failure.empty()) return scene.message(area, fmt::format("Run {} failed", last.id), last.failure);
    scene.heading(area, fmt::format("Run {}: {}", last.id, last.name), "Ctrl-click a second run to compare them");
    return draw_timelines(scene, area, pair);
  }
  const Comparison& comparison = *pair.comparison;
  QRectF right = cut_right(area, area.width() * 0.5).adjusted(22, 0, 0, 0);
  const std::string spread =
      comparison.spread_s > 0 ? fmt::format(", spread {}", format_seconds(comparison.spread_s)) : "";
  std::string title = fmt::format("{} against {}", name_in_pair(pair, 1), name_in_pair(pair, 0));
  title[0] = static_cast<char>(std::toupper(title[0]));
  scene.heading(area, title, format_change(comparison.first_s, comparison.second_s) + spread);
  cut_top(area, scene.paragraph({area.topLeft() - QPointF(0, 4), QSizeF(area.width(), 46)}, comparison.cause) + 2);
  draw_timelines(scene, area, pair);
  const double kinds =
      std::min(right.height() * 0.42, 34 + kDifferenceRow * static_cast<double>(comparison.kinds.size()));
  if (!comparison.sizes.empty()) return draw_differences(scene, right, "By size", comparison.sizes, pair);
  const std::vector<Difference>& details = comparison.op_by_op ? comparison.ops : comparison.labels;
  if (!comparison.kinds.empty())
    draw_differences(scene, cut_top(right, details.empty() ? right.height() : kinds), "By kind of op", comparison.kinds,
                     pair);
  if (!details.empty())
    draw_differences(scene, right, comparison.op_by_op ? "Ops that differ most" : "By stage and phase", details, pair);
}

void draw_verdicts(Scene& scene, QRectF area, SuiteResult result, int first) {
  std::vector<Finding>& findings = result.findings;
  const auto failures =
      std::stable_partition(findings.begin(), findings.end(), [](const Finding& f) { return !f.passed; }) -
      findings.begin();
  scene.heading(area,
                fmt::format("Suite {}: {} of {} passed", result.name, std::ssize(findings) - failures, findings.size()),
                result.against.empty() ? "" : "against " + result.against,
                {{"expected", first_colour()}, {"measured", second_colour()}, {"limit", theme().text}});
  for (int at = first; at < std::ssize(findings) && area.height() >= kVerdictRow; ++at) {
    const Finding& finding = findings[at];
    QRectF row = cut_top(area, kVerdictRow);
    scene.add({.area = row, .id = fmt::format("{} {}", finding.job, status_of(finding)), .tip = says(finding.note)});
    scene.text(cut_left(row, 76), fmt::format("{} {}", finding.passed ? "✓" : "✕", status_of(finding)),
               {finding.passed ? theme().good : theme().bad, 12, !finding.passed});
    scene.text(cut_left(row, 190).adjusted(0, 0, -8, 0),
               finding.job + (finding.link.empty() ? "" : ", " + finding.link));
    const QRectF bars = cut_left(row, 130);
    const double expected = finding.expected_s.value_or(0), measured = finding.measured_s.value_or(0);
    const double scale = (bars.width() - 8) / std::max({expected, measured, finding.limit_s.value_or(0), 1e-12});
    scene.fill({bars.left(), bars.top() + 5, expected * scale, 6}, first_colour(), 1);
    scene.fill({bars.left(), bars.top() + 12, measured * scale, 6}, second_colour(), 1);
    if (finding.limit_s) scene.fill({bars.left() + *finding.limit_s * scale, bars.top() + 3, 2, 17}, theme().text);
    scene.text(cut_left(row, 66), finding.measured_s ? format_seconds(measured) : "", {.align = Qt::AlignRight});
    scene.text(cut_left(row, 66), finding.measured_s ? format_change(expected, measured) : "",
               muted(Qt::AlignRight, 12));
    scene.text(row.adjusted(16, 0, 0, 0), (finding.host.empty() ? "" : finding.host + ": ") + finding.note,
               muted(Qt::AlignLeft, 12));
  }
}

void draw_trend(Scene& scene, QRectF area, const std::vector<const RunRecord*>& runs, RunId marked,
                const std::function<void(RunId)>& choose) {
  scene.heading(area, "Trend", runs.empty() ? "" : runs.back()->name,
                {{"predicted", first_colour()}, {"measured", second_colour()}});
  if (runs.empty()) return void(scene.paragraph(area, "Select a job's run to see its times so far.", muted()));
  const auto time_of = [](const RunRecord& run, bool measured) {
    return run.mode == "simulated" ? (measured ? std::nullopt : run.time_s)
           : measured              ? run.time_s
                                   : run.predicted_time_s;
  };
  double most = 1e-9;
  for (const RunRecord* run : runs)
    most = std::max({most, 1.1 * run->time_s.value_or(0), 1.1 * run->predicted_time_s.value_or(0)});
  const QRectF dates = cut_bottom(area, 18).adjusted(52, 0, 0, 0), plot = area.adjusted(52, 4, 0, 0);
  scene.y_axis(plot, 0, most, Unit::kSeconds);
  scene.text(dates, runs.front()->created.substr(0, 10), muted());
  scene.text(dates, format_count(std::ssize(runs), "run"), muted(Qt::AlignHCenter));
  scene.text(dates, runs.back()->created.substr(0, 10), muted(Qt::AlignRight));
  const double pitch = plot.width() / static_cast<double>(runs.size());
  for (const bool measured : {false, true}) {
    std::optional<QPointF> before;
    const QColor colour = measured ? second_colour() : first_colour();
    for (int at = 0; at < std::ssize(runs); ++at) {
      const std::optional<double> time = time_of(*runs[at], measured);
      if (!time) continue;
      const QPointF point(plot.left() + (at + 0.5) * pitch, plot.bottom() - *time / most * plot.height());
      if (before) scene.line(*before, point, colour, 1.5, measured ? Qt::SolidLine : Qt::DashLine);
      const double radius = runs[at]->id == marked ? 5 : pitch >= 7 ? 3 : 1;
      scene.fill({point.x() - radius, point.y() - radius, 2 * radius, 2 * radius}, colour, measured ? radius : 0.5);
      before = point;
    }
  }
  for (int at = 0; at < std::ssize(runs); ++at) {
    const RunRecord& run = *runs[at];
    scene.add({.area = {plot.left() + at * pitch, plot.top(), pitch, plot.height()},
               .id = fmt::format("run {}", run.id),
               .tip = says(fmt::format("Run {}, {}\n{}", run.id, run.created, format_seconds(run.time_s.value_or(0)))),
               .click = [choose, id = run.id](QPointF) { choose(id); }});
  }
}

}  // namespace meshwright::gui
