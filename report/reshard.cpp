#include "report/reshard.h"

#include <algorithm>
#include <map>
#include <set>

#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/plan/flatten.h"
#include "model/plan/series.h"
#include "model/plan/traffic.h"
#include "model/reshard/description.h"
#include "report/style.h"

namespace meshwright::report {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr std::size_t kMostBands = 8;
constexpr std::size_t kWidestCell = 16;

/// What the picture of one side needs.
struct Side {
  std::vector<std::pair<Rank, const Binding*>> shards;
  std::int64_t most_bytes = 0;  // on a rank
};

Side side_of(const Plan& plan, Binding::Role role) {
  Side side;
  for (Rank rank = 0; rank < plan.ranks(); ++rank) {
    std::int64_t bytes = 0;
    for (const Binding& binding : plan.program_of(rank).bindings) {
      if (binding.role != role) continue;
      side.shards.emplace_back(rank, &binding);
      bytes += elements(local_shape(binding.region)) * size_of(binding.dtype) *
               members_of(plan, plan.program_of(rank).buffers[binding.at.buffer]);
    }
    side.most_bytes = std::max(side.most_bytes, bytes);
  }
  return side;
}

/// The distinct intervals that ranks hold of a dim. A dim that the tensor lacks has one band.
std::vector<Interval> bands_of(const Side& side, std::size_t dim) {
  std::set<Interval> bands;
  for (const auto& [rank, binding] : side.shards) {
    if (dim >= binding->region.size()) return {Interval{}};
    for (const Interval& interval : binding->region[dim]) {
      if (interval.size > 0) bands.insert(interval);
    }
  }
  return {bands.begin(), bands.end()};
}

std::string holders_of(const Side& side, std::pair<std::size_t, std::size_t> dims, Interval row, Interval column) {
  std::map<int, std::vector<Rank>> terms;
  for (const auto& [rank, binding] : side.shards) {
    const Region& region = binding->region;
    const auto has = [&](std::size_t dim, Interval band) {
      return dim >= region.size() || std::find(region[dim].begin(), region[dim].end(), band) != region[dim].end();
    };
    if (has(dims.first, row) && has(dims.second, column)) terms[binding->term].push_back(rank);
  }
  std::vector<std::string> parts;
  for (const auto& [term, ranks] : terms) parts.push_back(format_ranges(ranks));
  const std::string text = join(parts, " + ");
  return text.size() > kWidestCell ? text.substr(0, text.find_last_of(", ", kWidestCell - 3) + 1) + "..." : text;
}

std::string band_name(Interval band) { return band.size == 0 ? "" : fmt::format("{}:{}", band.start, band.end()); }

/// The tensor as a grid, each tile naming the ranks that hold it. Partial terms are joined by a plus.
std::string picture(const Side& side, std::pair<std::size_t, std::size_t> dims) {
  const std::vector<Interval> rows = bands_of(side, dims.first), columns = bands_of(side, dims.second);
  const std::size_t height = std::min(rows.size(), kMostBands), width = std::min(columns.size(), kMostBands);
  Rows cells(height + 1);
  std::size_t cell = 1, margin = 0;
  for (std::size_t column = 0; column < width; ++column) {
    cells[0].push_back(band_name(columns[column]));
    for (std::size_t row = 0; row < height; ++row) {
      cells[row + 1].push_back(holders_of(side, dims, rows[row], columns[column]));
      margin = std::max(margin, band_name(rows[row]).size());
      cell = std::max({cell, cells[0].back().size(), cells[row + 1].back().size()});
    }
  }
  const auto rule = [&](std::string_view left, std::string_view middle, std::string_view right) {
    const std::vector<std::string> edges(width, fmt::format("{:─<{}}", "", cell + 2));
    return fmt::format("  {:{}} {}{}{}\n", "", margin + 1, left, join(edges, middle), right);
  };
  const auto line = [&](std::string_view label, std::vector<std::string> texts, std::string_view bar) {
    for (std::string& text : texts) text = fmt::format("{:^{}}", text, cell + 2);
    std::string joined = fmt::format("  {:>{}} {}{}{}", label, margin + 1, bar, join(texts, bar), bar);
    return joined.erase(joined.find_last_not_of(' ') + 1) + "\n";
  };
  std::string text = (columns.front().size > 0 ? faint(line("", cells[0], " ")) : "") + rule("┌", "┬", "┐");
  for (std::size_t row = 0; row < height; ++row) {
    text += line(band_name(rows[row]), cells[row + 1], "│") +
            (row + 1 < height ? rule("├", "┼", "┤") : rule("└", "┴", "┘"));
  }
  if (rows.size() > height || columns.size() > width) {
    text += faint(fmt::format("  The first {} x {} of {} x {} tiles.\n", height, width, rows.size(), columns.size()));
  }
  return text;
}

/// The two dims that are cut most finely, so that both pictures show the same.
std::pair<std::size_t, std::size_t> dims_to_show(const Side& src, const Side& dst, std::size_t count) {
  std::vector<std::pair<std::int64_t, std::size_t>> ranked;
  for (std::size_t dim = 0; dim < count; ++dim)
    ranked.emplace_back(-std::ssize(bands_of(src, dim)) - std::ssize(bands_of(dst, dim)), dim);
  std::sort(ranked.begin(), ranked.end());
  if (count < 2) return {0, 1};
  return {std::min(ranked[0].second, ranked[1].second), std::max(ranked[0].second, ranked[1].second)};
}

std::string ops_of_longest_program(const Plan& plan) {
  const auto longest =
      std::max_element(plan.programs.begin(), plan.programs.end(),
                       [](const Program& a, const Program& b) { return executed_length(a) < executed_length(b); });
  std::map<std::string_view, std::int64_t> counts;
  for (const ExecutedOp& executed : executed_ops(*longest)) ++counts[kind_of(*executed.op)];
  std::vector<std::string> parts;
  for (const auto& [kind, count] : counts) parts.push_back(fmt::format("{} {}", format_count(count), kind));
  return parts.empty() ? "none" : join(parts, ", ");
}

}  // namespace

std::string reshard_summary(const Plan& plan) {
  const auto& described = plan.description.get<ReshardDescription>();
  std::vector<std::string> compared;
  for (const auto& [name, seconds] : described.strategy_times_s)
    compared.push_back(name + " " + format_seconds(seconds));
  std::string notes;
  for (const std::string& note : described.notes) notes += printable(note) + "\n";
  return format_table({
             {"strategy",
              printable(described.strategy + (compared.empty() ? "" : " (predicted: " + join(compared, ", ") + ")"))},
             {"most ops on a rank", ops_of_longest_program(plan)},
             {"most received", fmt::format("{} (lower bound {})", format_bytes(most_received_bytes(plan)),
                                           format_bytes(described.lower_bound_bytes))},
             {"most scratch", format_bytes(described.scratch_bytes)},
         }) +
         notes;
}

std::string reshard_plan_report(const Planned& planned) {
  const Plan& plan = planned.plan;
  const Side src = side_of(plan, Binding::Role::kInput), dst = side_of(plan, Binding::Role::kOutput);
  if (plan.tensors.empty() || src.shards.empty() || dst.shards.empty()) return reshard_summary(plan);
  const Shape& shape = plan.tensors.front().shape;
  const bool drawn = plan.tensors.size() == 1 && elements(shape) > 0;
  const auto dims = drawn ? dims_to_show(src, dst, shape.size()) : std::pair<std::size_t, std::size_t>{};
  std::int64_t total = 0;
  for (const Tensor& tensor : plan.tensors) total += elements(tensor.shape);
  std::string text = plan.tensors.size() == 1
                         ? "Tensor " + format_shape(shape)
                         : format_count(std::ssize(plan.tensors), "tensor") + ", " + format_count(total, "element");
  if (drawn && shape.size() > 2) text += fmt::format(", with dim {} down and dim {} across", dims.first, dims.second);
  text += drawn ? ". Each tile names the ranks that hold it.\n" : ".\n";
  for (std::size_t dim = 0; drawn && dim < shape.size(); ++dim) {
    if (dim == dims.first || dim == dims.second || bands_of(src, dim).size() + bands_of(dst, dim).size() == 2) continue;
    text += fmt::format("Dim {} is cut too, so a tile's ranks may hold different parts of it.\n", dim);
  }
  const auto& described = plan.description.get<ReshardDescription>();
  for (const auto& [side, layout] : {std::pair{&src, described.src}, std::pair{&dst, described.dst}}) {
    text += fmt::format("{} {}; {}, at most {} a rank\n", bold(side == &src ? "From" : "To  "), printable(layout),
                        name_of(side->shards.front().second->dtype), format_bytes(side->most_bytes));
    if (drawn) text += picture(*side, dims);
  }
  return text + "\n" + reshard_summary(plan);
}

}  // namespace meshwright::report
