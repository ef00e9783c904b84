#include "report/train.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/training/footprint.h"
#include "report/figures.h"
#include "report/style.h"
#include "sim/kinds/train.h"

namespace meshwright::report {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr std::size_t kMostStageRows = 16;
constexpr double kHopelessGoodput = 1e-6;

std::string rounded_count(double count) { return format_count(std::llround(std::min(count, 9e18))); }

std::string tokens_text(double tokens) {
  return tokens >= 1e12 ? fmt::format("{:g}T", tokens / 1e12) : fmt::format("{:g}B", tokens / 1e9);
}

std::string layout_text(const Value& layout) {
  const Value& parallel = layout["parallel"];
  std::vector<std::string> parts;
  for (const std::string_view key : {"dp", "tp", "pp", "cp", "ep", "etp"}) {
    if (key == "dp" || parallel[key].integer() > 1) parts.push_back(fmt::format("{} {}", key, parallel[key].integer()));
  }
  if (parallel["zero"].integer() > 0) parts.push_back(fmt::format("zero {}", parallel["zero"].integer()));
  if (parallel.contains("shard")) parts.back() += fmt::format(" over {}", parallel["shard"].integer());
  if (parallel["sequence_parallel"].flag()) parts.emplace_back("sequence parallel");
  if (parallel.contains("offload")) parts.push_back(parallel["offload"].text() + " offloaded");
  if (parallel.contains("cp_comm")) parts.push_back("cp by " + parallel["cp_comm"].text());
  if (parallel.contains("offload_activations")) parts.emplace_back("activations offloaded");
  if (layout.contains("loss") && layout["loss"].text() != "plain") parts.push_back(layout["loss"].text() + " loss");
  const Value& recompute = layout["recompute"];
  if (recompute.contains("modules")) parts.emplace_back("some modules recomputed");
  if (recompute.contains("layers"))
    parts.push_back(format_count(recompute["layers"].integer(), "block") + " per stage recomputed");
  if (recompute.is_text() && recompute.text() != "none") parts.push_back(recompute.text() + " recomputation");
  return join(parts, ", ");
}

Rows job_rows(const TrainingDescription& described) {
  const Value& batch = described.layout["batch"];
  const std::int64_t parameters = described.parameters, trained = described.trained_parameters;
  const std::int64_t microbatches = described.microbatches, stages = std::ssize(described.stages);
  Rows rows = {
      {"model", fmt::format("{}, {}{}", printable(described.model), format_count(parameters, "parameter"),
                            trained == parameters ? "" : fmt::format(", {} trained", format_count(trained)))},
      {"layout",
       printable(fmt::format("{}; {}, {}", layout_text(described.layout), described.precision, described.framework))},
      {"batch", fmt::format("{} of {}, in {} microbatch{} of {}", format_count(batch["global"].integer(), "sequence"),
                            format_count(batch["seq"].integer(), "token"), format_count(microbatches),
                            microbatches == 1 ? "" : "es", batch["micro"].integer())}};
  if (stages > 1) rows.push_back({"pipeline", fmt::format("{}, {} stages", printable(described.schedule), stages)});
  if (const Value& moe = described.layout["moe"]; moe.is_map()) {
    const double imbalance = moe["imbalance"].number();
    rows.push_back(
        {"experts", printable(fmt::format("{} dispatcher, {} routing{}, {} kernels{}", moe["dispatcher"].text(),
                                          moe["routing"].text(),
                                          imbalance > 0 ? fmt::format(" with imbalance {:g}", imbalance) : "",
                                          moe["kernels"].text(), moe["overlap"].flag() ? ", overlapped" : ""))});
  }
  for (const GlobalOutput& global : described.globals) {
    const std::vector<std::int32_t>& readers = global.stages;
    rows.push_back(
        {"global", fmt::format("{}: {}, read by {}{}", printable(global.name), format_bytes(global.bytes),
                               readers.empty() ? "no stage"
                                               : (readers.size() == 1 ? "stage " : "stages ") + format_ranges(readers),
                               global.gradient ? "; its gradient comes back" : "")});
  }
  return rows;
}

std::string stage_table(const TrainingDescription& described) {
  const std::vector<std::vector<std::string>>& stages = described.stages;
  const std::vector<std::int32_t>& ranks = described.rank_of_stage;
  if (stages.size() < 2 || ranks.size() != stages.size()) return "";
  Rows rows = {{"stage", "pipeline rank", "layers", ""}};
  for (std::size_t stage = 0; stage < stages.size(); ++stage) {
    const std::vector<std::string>& names = stages[stage];
    if (stage == kMostStageRows - 2 && stages.size() > kMostStageRows) rows.push_back({"...", "", "", ""});
    if (names.empty() || (stage >= kMostStageRows - 2 && stage + 2 < stages.size())) continue;
    rows.push_back({std::to_string(stage), std::to_string(ranks[stage]), std::to_string(names.size()),
                    printable(names.front() + (names.size() > 1 ? " to " + names.back() : ""))});
  }
  return "\n" + format_table(rows, "rrr");
}

/// The first, the fullest and the last pipeline rank.
std::string memory_table(const TrainingFootprint& footprint) {
  const auto last = static_cast<std::int32_t>(footprint.live.size()) - 1;
  Rows rows = {{"memory at the peak", "parameters", "gradients", "optimizer", "activations", "reserved"}};
  for (const std::int32_t rank : std::set{0, footprint.fullest, last}) {
    const MemoryUse& live = footprint.live[rank];
    std::vector<std::string>& row =
        rows.emplace_back(1, last > 0 ? fmt::format("pipeline rank {}", rank) : "each device");
    std::int64_t rest = live.total();
    for (const BufferKind kind : {BufferKind::kParameter, BufferKind::kGradient, BufferKind::kOptimizer}) {
      row.push_back(format_bytes(live[kind]));
      rest -= live[kind];
    }
    row.insert(row.end(), {format_bytes(rest), format_bytes(footprint.reserved[rank])});
  }
  return "\n" + format_table(rows, "lrrrrr");
}

std::string verdict(const TrainingFootprint& footprint, const Cluster& cluster) {
  const std::string where = footprint.live.size() > 1 ? fmt::format(" on pipeline rank {}", footprint.fullest) : "";
  std::string need = format_bytes(footprint.peak_bytes());
  if (footprint.overhead_bytes > 0)
    need += fmt::format(" and {} for CUDA and NCCL", format_bytes(footprint.overhead_bytes));
  need += ", of " + format_bytes(cluster.device.memory_bytes);
  if (footprint.host_bytes > 0) need += fmt::format("; {} per rank on the host", format_bytes(footprint.host_bytes));
  if (footprint.fits())
    return fmt::format("{} with {} to spare{}: {}.\n", good("Fits"), format_bytes(footprint.spare_bytes), where, need);
  if (footprint.spare_bytes >= 0)
    return fmt::format("{}: {} per rank too much in host memory: {}.\n", bad("Does not fit"),
                       format_bytes(-footprint.spare_host_bytes), need);
  return fmt::format("{}: {} too much{}: {}.\n", bad("Does not fit"), format_bytes(-footprint.spare_bytes), where,
                     need);
}

std::string remedy_text(const std::optional<Remedy>& remedy, std::int64_t ranks) {
  if (!remedy)
    return "No simple change makes it fit. `meshwright search` tries every layout, and finds the fewest GPUs that "
           "do.\n";
  const std::int64_t needed = remedy->ranks;
  return fmt::format("The cheapest change that fits: {} ({} per step, {}{}).\n", bold(join(remedy->changes, " ")),
                     format_seconds(remedy->time_s), format_bytes(remedy->peak_bytes),
                     needed == ranks ? "" : ", on " + format_count(needed, "GPU"));
}

std::string breakdown_table(Named<double> parts, double step_s) {
  std::ranges::stable_sort(parts, std::greater(), &Named<double>::value_type::second);
  Rows rows = {{"a rank's step", "", ""}};
  for (const auto& [name, seconds] : parts) {
    if (seconds <= 0) continue;
    rows.push_back({part_of_step(name), format_seconds(seconds), fmt::format("{:.1f}%", 100 * seconds / step_s)});
  }
  return "\n" + format_table(rows, "lrr");
}

std::string measured_text(const BesideMeasured& measured) {
  std::vector<std::string> parts;
  if (measured.time_s) {
    parts.push_back(fmt::format("{} per step, MFU {:.1f}% (the prediction is {:+.1f}%)",
                                format_seconds(*measured.time_s), 100 * measured.mfu.value_or(0),
                                100 * measured.time_error.value_or(0)));
  }
  if (measured.peak_bytes)
    parts.push_back(fmt::format("{} reserved (the prediction is {:+.1f}%)", format_bytes(*measured.peak_bytes),
                                100 * measured.peak_error.value_or(0)));
  return join(parts, "; ");
}

std::string notes_text(const TrainingDescription& described) {
  std::string text = described.uncertainty ? printable(described.uncertainty->basis) + "\n" : "";
  for (const std::string& note : described.notes) text += printable(note) + "\n";
  return text;
}

}  // namespace

std::string train_plan_report(const Planned& planned) {
  const auto& described = planned.plan.description.get<TrainingDescription>();
  const TrainingFootprint footprint = training_footprint(planned.plan, planned.cluster);
  return format_table(job_rows(described)) + stage_table(described) + memory_table(footprint) + "\n" +
         verdict(footprint, planned.cluster);
}

std::string train_sim_report(const Planned& planned, const Prediction& prediction) {
  const auto& described = planned.plan.description.get<TrainingDescription>();
  const auto& figures = prediction.figures.get<TrainingPrediction>();
  const TrainingFootprint& footprint = figures.footprint;
  Rows rows = job_rows(described);
  const double rate = figures.tokens_per_s;
  rows.push_back({"speed", fmt::format("{} tokens/s; on each GPU {} tokens/s and {:.4g} TFLOP/s", rounded_count(rate),
                                       rounded_count(rate / planned.plan.ranks()), figures.tflops_per_gpu)});
  rows.push_back(
      {"MFU", fmt::format("{:.1f}% of the {} peak, counted as in PaLM: attention in full, without recomputation",
                          100 * figures.mfu, described.precision == "fp32" ? "fp32" : "bf16")});
  if (!figures.time_range_s.empty()) {
    rows.push_back({"likely range",
                    fmt::format("{} to {} per step, and a peak of {} to {}", format_seconds(figures.time_range_s[0]),
                                format_seconds(figures.time_range_s[1]), format_bytes(figures.peak_range_bytes[0]),
                                format_bytes(figures.peak_range_bytes[1]))});
  }
  if (figures.measured) rows.push_back({"measured", measured_text(*figures.measured)});
  const std::optional<BudgetCost>& budget = figures.budget;
  if (budget && budget->failures && budget->failures->goodput < kHopelessGoodput) {
    rows.push_back({"budget", bad("never reached") + ": the job fails again before it has restarted and saved"});
  } else if (budget) {
    rows.push_back(
        {"budget", fmt::format("{} tokens take {:.1f} days and {} GPU hours{}", tokens_text(described.budget->tokens),
                               budget->days, rounded_count(budget->gpu_hours),
                               budget->cost ? ", and cost " + rounded_count(*budget->cost) : "")});
    if (const std::optional<Goodput>& failures = budget->failures) {
      const FailureCosts& costs = failures->costs;
      rows.push_back(
          {"goodput", fmt::format("{:.1f}%, with a failure every {:.3g} h, and a checkpoint of {} in {} every {}",
                                  100 * failures->goodput, costs.mtbf_s / 3600, format_bytes(costs.checkpoint_bytes),
                                  format_seconds(costs.save_s), format_count(failures->interval_steps, "step"))});
      if (planned.cluster.disk.shared_bandwidth == 0)
        rows.push_back({"", "with each node writing to its own disk; cluster.disk.shared gives a file system's rate"});
    }
  }
  return verdict(footprint, planned.cluster) +
         (footprint.fits() ? "" : remedy_text(figures.remedy, planned.plan.ranks())) + "\n" + format_table(rows) +
         breakdown_table(figures.breakdown, prediction.simulation.time_s) + memory_table(footprint) + "\n" +
         notes_text(described);
}

}  // namespace meshwright::report
