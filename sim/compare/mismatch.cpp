#include "sim/compare/mismatch.h"

#include <algorithm>
#include <map>

#include "model/base/text.h"
#include "model/base/units.h"
#include "model/cluster/description.h"
#include "model/plan/flatten.h"
#include "model/plan/membership.h"
#include "sim/timeline/breakdown.h"

namespace meshwright {
namespace {

// A group that carries less of the job's bytes may be one that the framework does without.
constexpr double kLeastShareOfBytes = 0.05;

std::string other_device(const Timeline& traced, const Cluster& cluster) {
  const bool on_gpus = traced.origin == Timeline::Origin::kGpuTrace;
  if (on_gpus == (cluster.shared_cores > 0)) {
    return on_gpus ? fmt::format("it has GPU kernels, and the job's cluster, {}, has CPUs", cluster.name)
                   : fmt::format("it has no GPU kernels, and the job's cluster is {}; for CPU ranks give cluster=local",
                                 cluster.name);
  }
  const std::string& device = traced.ranks.front().device;
  const std::optional<std::string> theirs = preset_with_device(device), ours = preset_with_device(cluster.device.name);
  if (!theirs || !ours || preset_cluster(*theirs).device.fp16_flops == preset_cluster(*ours).device.fp16_flops)
    return "";
  return fmt::format("it ran on {}, and the job's cluster has {}; give cluster={}", device, cluster.device.name,
                     *theirs);
}

std::string too_quick(const RankTimeline& rank, const Breakdown& spent, const Plan& plan, const Cluster& cluster) {
  if (cluster.shared_cores > 0) return "";
  double least_s = 0;
  for (const ExecutedOp& executed : executed_ops(plan.program_of(rank.ranks.front()))) {
    const auto* kernel = std::get_if<Kernel>(&executed.op->action);
    if (kernel == nullptr || kernel->work.kind != Work::Kind::kMatmul) continue;
    // float32 matmuls may use the tensor cores.
    const double peak = std::max(cluster.device.peak_flops(kernel->work.dtype), cluster.device.fp16_flops);
    least_s += kernel->work.flops / peak;
  }
  using enum Category;
  const double computed_s = spent[kMatmul] + spent[kAttention] + spent[kOtherKernel];
  if (computed_s >= 0.9 * least_s) return "";
  return fmt::format("rank {} computes for {} a step, and the job's matmuls take {} even at the GPU's peak",
                     rank.ranks.front(), format_seconds(computed_s), format_seconds(least_s));
}

std::string other_layout(const RankTimeline& rank, const Breakdown& spent, const Plan& plan,
                         const RankTimeline& predicted) {
  const Rank self = rank.ranks.front();
  std::map<std::string, double> planned_bytes;
  double all_bytes = 0;
  for (const Breakdown::Communication& row : break_down(predicted).communications) {
    planned_bytes[predicted.groups[row.group].name] += row.bytes;
    all_bytes += row.bytes;
  }
  if (all_bytes > 0 && spent.communications.empty())
    return fmt::format("rank {} does not communicate, and the job's does", self);
  const auto sends = [](const Breakdown::Communication& row) { return row.op == CollectiveOp::kSendRecv; };
  if (planned_bytes.contains("pp") && std::ranges::none_of(spent.communications, sends))
    return fmt::format("the job has a pipeline, and rank {} neither sends nor receives", self);
  const auto unknown = [&](const Breakdown::Communication& row) { return row.group == kNone && !sends(row); };
  if (std::ranges::any_of(spent.communications, unknown)) return "";
  const Membership membership(plan);
  for (const auto& [name, bytes] : planned_bytes) {
    // Frameworks send between stages in groups of their own, or in the world's.
    if (name == "pp" || bytes < kLeastShareOfBytes * all_bytes) continue;
    std::vector<Rank> members;
    bool found = false;
    for (GroupId group = 0; group < std::ssize(plan.groups); ++group) {
      if (plan.groups[group].name != name || membership.find(group, self) == nullptr) continue;
      members = membership.members(group, self);
      std::ranges::sort(members);
      found = found || std::ranges::any_of(spent.communications, [&](const Breakdown::Communication& row) {
                return row.group == kNone ? name == "cp" || name == "ep" : rank.groups[row.group].members == members;
              });
    }
    if (!found) {
      return fmt::format("in the job rank {}'s {} group is ranks {}, and the trace has no traffic in such a group",
                         self, name, format_ranges(members).substr(0, 80));
    }
  }
  return "";
}

}  // namespace

std::string find_mismatch(const Timeline& traced, const Plan& plan, const Cluster& cluster, const Timeline& predicted) {
  if (traced.world != plan.ranks())
    return fmt::format("it has {}, and the job has {}", format_count(traced.world, "rank"), plan.ranks());
  if (std::string cause = other_device(traced, cluster); !cause.empty()) return cause;
  const RankTimeline& rank = traced.ranks.front();
  const Breakdown spent = break_down(rank);
  if (std::string cause = too_quick(rank, spent, plan, cluster); !cause.empty()) return cause;
  const auto own = std::ranges::find_if(predicted.ranks, [&](const RankTimeline& of) {
    return std::ranges::find(of.ranks, rank.ranks.front()) != of.ranks.end();
  });
  return own != predicted.ranks.end() ? other_layout(rank, spent, plan, *own) : "";
}

}  // namespace meshwright
