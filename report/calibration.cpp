#include "report/calibration.h"

#include <algorithm>
#include <filesystem>

#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/cluster/description.h"
#include "report/style.h"
#include "report/trace.h"

namespace meshwright::report {
namespace {

std::string changes_text(const Calibration& calibration) {
  const auto spelled = [](const Value& value) {
    return value.is_text() ? value.text() : fmt::format("{:.4g}", value.number());
  };
  std::vector<std::vector<std::string>> changes = {{"constant", "before", "after"}};
  for (const auto& change : calibration.changes)
    changes.push_back({change.key, spelled(change.before), spelled(change.after)});
  return changes.size() > 1 ? format_table(changes, "lrr") : "No constant changed.\n";
}

std::string errors_text(const Calibration& calibration) {
  std::vector<std::vector<std::string>> errors = {{"error", "times", "median before", "after", "p90 before", "after"}};
  const auto add = [&](const char* name, const ErrorSummary& before, const ErrorSummary& after) {
    auto& row = errors.emplace_back(std::vector<std::string>{name, std::to_string(before.count)});
    for (const double error : {before.median, after.median, before.p90, after.p90})
      row.push_back(fmt::format("{:.1f}%", 100 * error));
  };
  if (!calibration.left_out.empty())
    add("sizes left out of the fit", calibration.left_out_before, calibration.left_out_after);
  add("all sizes, fitted", calibration.before, calibration.after);
  return format_table(errors, "lrrrrr");
}

std::string survey_table(const Value& description) {
  const Cluster cluster = read_cluster(Field(description, "cluster"), "none");
  const Device& device = cluster.device;
  std::vector<std::vector<std::string>> rows = {
      {"measured", ""},
      {"copies, read and written", format_bytes_per_second(device.memory_bandwidth * device.memory_efficiency)},
      {"launching an op", format_seconds(device.launch_s)}};
  if (cluster.shared_cores == 0)
    rows.push_back({"host to device", format_bytes_per_second(cluster.pcie.bandwidth * cluster.pcie.efficiency)});
  if (description.contains("ranks_per_node")) {
    rows.push_back({"a NIC", description["nic"]["bandwidth"].text()});
    const Switches& network = cluster.network;
    rows.push_back({"switches", network.oversubscription > 1
                                    ? fmt::format("{} hosts each, oversubscribed {:.3g} times", network.nodes_per_leaf,
                                                  network.oversubscription)
                                    : "no bottleneck"});
  }
  std::int64_t rates = 0;
  for (const Value& kernel : description["device"]["kernels"].items()) rates += std::ssize(kernel.items());
  if (rates > 0) rows.push_back({"kernel rates", format_count(rates, "shape")});
  return format_table(rows, "lr");
}

std::string kernels_text(const api::CalibrateResult& result) {
  std::vector<std::vector<std::string>> rows = {
      {"kernel", "batch, m, n, k", "TFLOP/s", "time", "predicted", "error", "once fitted", "library"}};
  for (const LibraryKernel& timed : result.kernels) {
    const auto error = [&](double seconds) { return fmt::format("{:+.0f}%", 100 * (seconds / timed.time_s - 1)); };
    rows.push_back(
        {timed.kernel, fmt::format("{}, {}, {}, {}", timed.shape[0], timed.shape[1], timed.shape[2], timed.shape[3]),
         fmt::format("{:.3g}", timed.flops / timed.time_s / 1e12), format_seconds(timed.time_s),
         format_seconds(timed.before_s), error(timed.before_s), error(timed.after_s), printable(timed.library)});
  }
  std::string text = format_table(rows, "llrrrrrl") + "\n";
  for (const char* key : {"matmul", "attention"}) {
    const auto is_of_kind = [&](const LibraryKernel& timed) { return timed.kernel.find(key) != std::string::npos; };
    const Field share = Field(result.cluster)["device"]["efficiency"][key];
    if (share && std::ranges::any_of(result.kernels, is_of_kind))
      text += printable(fmt::format("device.efficiency.{} of {} is now {:.3g}.", key, result.start, share.fraction())) +
              "\n";
  }
  return text;
}

std::string fit_text(const api::CalibrateResult& result) {
  if (result.framework) return profile_text(*result.framework);
  if (!result.measured.empty()) {
    return "Measured " + result.measured + "\n\n" + survey_table(result.cluster) +
           (result.sweeps.empty() ? "" : "\n" + errors_text(result.fit));
  }
  std::string text;
  if (!result.sweeps.empty()) {
    text = printable(fmt::format("Fitted {} to {}", result.start, format_count(std::ssize(result.sweeps), "sweep"))) +
           "\n\n" + changes_text(result.fit) + "\n" + errors_text(result.fit);
  }
  if (!result.kernels.empty()) text += kernels_text(result);
  for (const std::string& origin : result.kernel_runs)
    text += printable(fmt::format("Took the kernel rates of {} into {}.", origin, result.start)) + "\n";
  return text;
}

std::string next_step(const api::CalibrateResult& result) {
  if (!result.poor.empty()) {
    return fmt::format("The fit is poor: {}. Check {}.{}", result.poor,
                       result.framework
                           ? "that each job says what really ran, and on which cluster"
                           : "that " + result.start + " is like these machines, and give cluster=... if not",
                       result.output ? fmt::format(" {} was written, but do not rely on it.", *result.output) : "");
  }
  if (result.framework)
    return result.output ? fmt::format("Wrote {0}. Use it with framework={0}", *result.output)
                         : "Add -o PROFILE.yaml to keep the fitted profile.";
  if (!result.output) return "Add -o CLUSTER.yaml to keep the fitted cluster.";
  std::error_code ignored;
  if (std::filesystem::equivalent(*result.output, local_cluster_path(), ignored))
    return fmt::format("Wrote {}, which the cluster `local` reads.", *result.output);
  const bool could_be_local = !result.measured.empty() || result.start == "local";
  return fmt::format("Wrote {0}. Use it with cluster={0}", *result.output) +
         (could_be_local ? fmt::format(", or copy it to {} to make it `local`", local_cluster_path()) : "");
}

}  // namespace

std::string calibration_report(const api::CalibrateResult& result) {
  return fit_text(result) + note_lines(result.notes) + printable(next_step(result)) + "\n";
}

}  // namespace meshwright::report
