#include "report/explanation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "report/style.h"

namespace meshwright::report {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string critical_path_line(const Simulation& simulation) {
  std::vector<std::string> parts;
  for (const Explanation::Part& part : simulation.explanation.critical_parts) {
    if (part.seconds < 0.005 * simulation.time_s) break;
    parts.push_back(fmt::format("{} {} ({})", printable(part.name), format_seconds(part.seconds),
                                percent(part.seconds / simulation.time_s)));
  }
  return parts.size() < 2
             ? ""
             : fmt::format("Critical path, which passes through whichever rank is last: {}\n", join(parts, ", "));
}

std::string communication_table(const Explanation& explanation) {
  constexpr std::size_t kShown = 5;
  Rows rows = {{"communication", "algorithm", "longest", "its size", "on the critical path", "limited by"}};
  for (const Explanation::Communication& row : explanation.communications) {
    if (rows.size() > kShown) break;
    rows.push_back({printable(row.group) + " " + row.op, row.algorithm, format_seconds(row.longest_s),
                    format_bytes(row.bytes), row.critical_s > 0 ? format_seconds(row.critical_s) : "-",
                    row.limit + (row.contended ? ", shared" : "")});
  }
  // The bottleneck's sentence has said all there is to say of a single one.
  return rows.size() > 2 ? "\n" + format_table(rows, "llrrr") : "";
}

std::string sparkline(const std::vector<float>& load) {
  constexpr std::size_t kWidth = 32;
  constexpr std::array kBars = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const std::size_t width = std::min(kWidth, load.size());
  std::string line;
  for (std::size_t cell = 0; cell < width; ++cell) {
    const auto first = load.begin() + static_cast<std::ptrdiff_t>(cell * load.size() / width);
    const auto end = load.begin() + static_cast<std::ptrdiff_t>((cell + 1) * load.size() / width);
    const double mean = std::accumulate(first, end, 0.0) / static_cast<double>(end - first);
    line += kBars[mean > 0 ? std::clamp(std::lround(8 * mean), 1L, 8L) : 0];
  }
  return "|" + line + "|";
}

std::string link_table(const Simulation& simulation) {
  constexpr std::size_t kShown = 5;
  constexpr int kShownOfKind = 2;
  std::map<std::string, int> shown;
  Rows rows = {{"busiest links", "others like it", "mean load", "load over the step"}};
  for (const Explanation::Link& link : simulation.explanation.links) {
    if (rows.size() > kShown) break;
    if (++shown[link.kind] > kShownOfKind) continue;
    rows.push_back({link.name, link.alike > 1 ? format_count(link.alike - 1) : "-",
                    percent(link.bytes / link.capacity / simulation.time_s), sparkline(link.load)});
  }
  return rows.size() > 1 ? "\n" + format_table(rows, "lrr") : "";
}

}  // namespace

std::string bottleneck_line(const Simulation& simulation) {
  const std::string& sentence = simulation.explanation.bottleneck;
  return sentence.empty() ? "" : fmt::format("\n{} {}\n", bold("Bottleneck:"), printable(sentence));
}

std::string explanation_report(const Simulation& simulation) {
  return critical_path_line(simulation) + communication_table(simulation.explanation) + link_table(simulation);
}

}  // namespace meshwright::report
