#include "gui/views/op_details.h"

#include "model/base/text.h"
#include "model/base/units.h"
#include "model/plan/text.h"

namespace meshwright::gui {
namespace {

std::string timing(const TracedPlan& traced, OpRef ref) {
  const Nanoseconds start = traced.times(ref.rank).start[ref.index], end = traced.times(ref.rank).end[ref.index];
  const Nanoseconds busy = traced.group_name(*traced.at(ref).op) != nullptr ? traced.busy_from(ref) : start;
  return fmt::format(
      "{} from {}{}", format_seconds(to_seconds(end - busy)), format_seconds(to_seconds(busy)),
      busy > start ? fmt::format(", after waiting {} for a peer", format_seconds(to_seconds(busy - start))) : "");
}

}  // namespace

std::string op_summary(const TracedPlan& traced, OpRef ref) {
  const ExecutedOp& executed = traced.at(ref);
  const std::string label = label_text(traced.plan, executed.label);
  return fmt::format("{}\n{}{}", kind_of(*executed.op), label.empty() ? "" : label + "\n", timing(traced, ref));
}

std::optional<OpRef> working_cause(const TracedPlan& traced, OpRef ref) {
  constexpr int kMostMarks = 1000;
  std::optional<OpRef> cause = traced.cause(ref);
  for (int hop = 0; cause && std::holds_alternative<Mark>(traced.at(*cause).op->action); ++hop)
    cause = hop < kMostMarks ? traced.cause(*cause) : std::nullopt;
  return cause;
}

void draw_op_details(Scene& scene, QRectF area, const TracedPlan& traced, OpRef ref,
                     const std::function<void(OpRef)>& go_to) {
  const ExecutedOp& executed = traced.at(ref);
  scene.fill(area, theme().panel, 6);
  area.adjust(12, 6, -12, -6);
  QRectF row = cut_top(area, 20);
  cut_left(row, scene.text(row, kind_of(*executed.op), {.size = 13, .bold = true}) + 10);
  cut_left(row, scene.text(row, timing(traced, ref)) + 14);
  scene.text(row, fmt::format("rank {}  {}", ref.rank, label_text(traced.plan, executed.label)),
             muted(Qt::AlignRight, 12));
  const std::string text = op_text(traced.plan, traced.plan.program_of(ref.rank), *executed.op, ref.rank);
  row = cut_top(area, 19);
  scene.text(row, text, muted(Qt::AlignLeft, 12));
  scene.add({.area = row, .tip = says(text.substr(0, 1200))});

  row = cut_top(area, 19);
  const std::optional<OpRef> cause = working_cause(traced, ref);
  cut_left(row, scene.text(row, cause ? "Waited for" : "Waited for nothing but the host to issue it.") + 5);
  if (!cause) return;
  const ExecutedOp& awaited = traced.at(*cause);
  const std::string where = cause->rank == ref.rank ? "this rank" : fmt::format("rank {}", cause->rank);
  scene.link(row, "cause",
             fmt::format("{} on {}  {}", kind_of(*awaited.op), where, label_text(traced.plan, awaited.label)),
             [go_to, cause] { go_to(*cause); });
}

}  // namespace meshwright::gui
