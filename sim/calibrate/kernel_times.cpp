#include "sim/calibrate/kernel_times.h"

#include <map>
#include <numeric>
#include <tuple>

#include "model/base/statistics.h"
#include "model/plan/flatten.h"
#include "model/plan/kernel_space.h"
#include "model/plan/trace_times.h"
#include "sim/cost/plan_kernels.h"

namespace meshwright {
namespace {

using Case = std::tuple<std::string, DType, std::int64_t, std::int64_t, std::int64_t, std::int64_t, double>;

Case case_of(const Kernel& kernel) {
  const Work& work = kernel.work;
  return {
      kernel.name, work.dtype, work.batch, work.m, work.n, work.k, work.kind == Work::Kind::kMemory ? work.bytes : 0};
}

}  // namespace

std::vector<TimedKernel> timed_kernels(const Plan& plan, const Trace& trace, const Cluster& cluster, Space space) {
  const TraceTimes times(plan, trace);
  std::map<Case, std::pair<const Kernel*, std::vector<double>>> means;
  for (int index = 0; index < std::ssize(trace.classes); ++index) {
    const Program& program = plan.program_of(trace.classes[index].ranks.front());
    const std::vector<ExecutedOp> ops = executed_ops(program);
    std::map<Case, std::vector<double>> calls;
    for (std::size_t op = 0; op < ops.size(); ++op) {
      const auto* kernel = std::get_if<Kernel>(&ops[op].op->action);
      if (kernel == nullptr || kernel->work.seconds || kernel_space(program, *kernel) != space) continue;
      calls[case_of(*kernel)].push_back(times.spent(index, op).own_s);
      means[case_of(*kernel)].first = kernel;
    }
    for (const auto& [key, seconds] : calls)
      means[key].second.push_back(std::accumulate(seconds.begin(), seconds.end(), 0.0) /
                                  static_cast<double>(seconds.size()));
  }
  const double stretch = ranks_per_core(cluster, plan.ranks()) * plan.runtime.kernel_slowdown;
  std::vector<TimedKernel> timed;
  for (const auto& [key, entry] : means) {
    const auto& [kernel, seconds] = entry;
    timed.push_back({kernel->name, kernel->work, threads_of_rank(cluster, plan.ranks()), median(seconds) / stretch});
  }
  return timed;
}

void add_timed_kernels(Value& description, const Plan& plan, const Trace& trace, const Cluster& cluster) {
  for (const Space space : {Space::kDevice, Space::kHost}) {
    Value* device = description.find(space == Space::kHost && description.contains("host") ? "host" : "device");
    Value kernels = (*device)["kernels"];
    add_kernel_rates(kernels, timed_kernels(plan, trace, cluster, space));
    if (!kernels.is_null()) device->set("kernels", std::move(kernels));
  }
}

}  // namespace meshwright
