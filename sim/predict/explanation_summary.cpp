#include "sim/predict/explanation_summary.h"

#include <algorithm>
#include <cmath>

namespace meshwright {
namespace {

// The summary is stored with every run, so only the busiest links keep their load over time.
constexpr std::size_t kLinksWithLoad = 16;
constexpr std::size_t kLinks = 256;

// A leg is as much of the path as stays on one rank.
Value legs_of(const std::vector<Explanation::Stretch>& path) {
  Value legs = Value::list();
  for (auto first = path.begin(); first != path.end();) {
    const auto end = std::find_if(first, path.end(), [&](const auto& stretch) { return stretch.rank != first->rank; });
    legs.push(Value::map({{"rank", first->rank},
                          {"first_op", first->op},
                          {"last_op", (end - 1)->op},
                          {"start_s", first->start_s},
                          {"end_s", (end - 1)->end_s}}));
    first = end;
  }
  return legs;
}

Value value_of(const Explanation::Communication& row) {
  return Value::map({{"group", row.group},
                     {"op", row.op},
                     {"algorithm", row.algorithm},
                     {"limit", row.limit},
                     {"contended", row.contended},
                     {"count", row.count},
                     {"bytes", row.bytes},
                     {"longest_s", row.longest_s},
                     {"total_s", row.total_s},
                     {"critical_s", row.critical_s}});
}

Value links_of(const Explanation& explanation, double time_s) {
  Value links = Value::list();
  for (const Explanation::Link& link : explanation.links) {
    if (links.size() == kLinks) break;
    Value& out = links.push(Value::map({{"name", link.name},
                                        {"kind", link.kind},
                                        {"alike", link.alike},
                                        {"capacity", link.capacity},
                                        {"bytes", std::llround(link.bytes)},
                                        {"mean_load", link.bytes / link.capacity / time_s}}));
    if (links.size() > kLinksWithLoad) continue;
    out.set("bin_s", explanation.bin_s);
    Value& load = out.set("load", Value::list());
    for (const float share : link.load) load.push(std::round(share * 1e3) / 1e3);
  }
  return links;
}

}  // namespace

ExplanationSummary summarize_explanation(const Simulation& simulation) {
  const Explanation& explanation = simulation.explanation;
  Value parts = Value::map();
  for (const Explanation::Part& part : explanation.critical_parts) parts.append(part.name, part.seconds);
  Value communications = Value::list();
  for (const Explanation::Communication& row : explanation.communications) communications.push(value_of(row));
  return {explanation.bottleneck, Value::map({{"parts", parts}, {"legs", legs_of(explanation.critical_path)}}),
          std::move(communications), links_of(explanation, simulation.time_s)};
}

}  // namespace meshwright
