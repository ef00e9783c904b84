#include "report/flows.h"

#include <algorithm>
#include <numeric>

#include "model/base/table.h"
#include "model/base/units.h"
#include "sim/kinds/flows.h"

namespace meshwright::report {

std::string flows_plan_report(const Planned& planned) {
  const auto& described = planned.plan.description.get<FlowsDescription>();
  return fmt::format("{}, {} in all\n", format_count(described.flows, "flow"), format_bytes(described.total_bytes));
}

std::string flows_sim_report(const Planned& planned, const Prediction& prediction) {
  constexpr std::size_t kShown = 12;
  const std::vector<Flow> flows = read_flows(Field(planned.plan.job));
  const std::vector<double>& finish = prediction.figures.get<FlowsPrediction>().finish_s;
  std::vector<std::size_t> shown(std::min(flows.size(), finish.size()));
  std::iota(shown.begin(), shown.end(), 0);
  std::string text;
  if (shown.size() > kShown) {
    std::stable_sort(shown.begin(), shown.end(), [&](auto a, auto b) { return finish[a] > finish[b]; });
    shown.resize(kShown);
    text = fmt::format("The last {} of {} to finish (--json lists all):\n", kShown,
                       format_count(std::ssize(flows), "flow"));
  }
  std::vector<std::vector<std::string>> rows = {{"flow", "src", "dst", "bytes", "start", "finish", "mean rate"}};
  for (const std::size_t index : shown) {
    const Flow& flow = flows[index];
    const double seconds = finish[index] - flow.start_s;
    rows.push_back({std::to_string(index), std::to_string(flow.src), std::to_string(flow.dst), format_bytes(flow.bytes),
                    format_seconds(flow.start_s), format_seconds(finish[index]),
                    seconds > 0 ? format_bytes_per_second(static_cast<double>(flow.bytes) / seconds) : "-"});
  }
  return text + format_table(rows, "rrrrrrr");
}

}  // namespace meshwright::report
