#include "gui/models/figures.h"

#include <algorithm>
#include <cmath>

#include "gui/models/axes.h"
#include "model/base/units.h"
#include "model/reshard/description.h"
#include "sim/kinds/collective.h"
#include "sim/kinds/load.h"
#include "sim/kinds/pipeline.h"
#include "sim/kinds/train.h"

namespace meshwright::gui {
namespace {

std::string short_count(double count) {
  if (count < 1e4) return format_count(std::llround(count));
  std::string_view suffixes = "kMBT";
  for (count /= 1e3; count >= 999.5 && suffixes.size() > 1; count /= 1e3) suffixes.remove_prefix(1);
  return fmt::format("{:.3g}{}", count, suffixes[0]);
}

void add_training(const Analysis& analysis, const TrainingPrediction& training, std::vector<Figure>& figures) {
  if (const std::vector<double>& range = training.time_range_s; !range.empty()) {
    figures.front().note = fmt::format("{} to {}", format_seconds(range[0]), format_seconds(range[1]));
    figures.front().range = range;
    figures.front().help = "About nine real runs in ten lie in this range\n" + training.range_basis;
  }
  if (training.measured && training.measured->time_s) {
    const double measured = *training.measured->time_s;
    figures.push_back(
        {"Measured", format_seconds(measured), "prediction " + format_change(measured, analysis.time_s()), measured});
  }
  const double rate = training.tokens_per_s, mfu = training.mfu;
  figures.push_back(
      {"MFU", format_percent(mfu), fmt::format("{:.0f} TFLOP/s per GPU", training.tflops_per_gpu), mfu, 1});
  figures.back().help = "The model's FLOPs as the PaLM paper counts them, over the GPU's dense 16-bit peak";
  figures.push_back({"Tokens/s", short_count(rate), short_count(rate / analysis.plan().ranks()) + " per GPU", rate, 1});
  const std::int64_t spare = training.spare_bytes, need = analysis.cluster().device.memory_bytes - spare;
  const bool fits = training.fits;
  figures.push_back({"Peak memory", format_bytes(need),
                     fits        ? "fits, " + format_bytes(spare) + " spare"
                     : spare < 0 ? format_bytes(-spare) + " too much"
                                 : "the host is full",
                     static_cast<double>(need), -1, !fits});
  figures.back().help = "On the fullest GPU, with the CUDA context and NCCL's buffers";
  if (const std::vector<std::int64_t>& range = training.peak_range_bytes; !range.empty()) {
    const std::int64_t low = range[0] + need - training.peak_bytes, high = range[1] + need - training.peak_bytes;
    figures.back().range = {static_cast<double>(low), static_cast<double>(high)};
    figures.back().help +=
        fmt::format("\nAbout nine real runs in ten need {} to {}", format_bytes(low), format_bytes(high));
  }
  if (training.measured && training.measured->peak_bytes)
    figures.back().help += fmt::format("\nThe allocator reserves {}; you measured {}",
                                       format_bytes(training.peak_bytes), format_bytes(*training.measured->peak_bytes));
  if (!training.budget) return;
  const double days = training.budget->days;
  figures.push_back({short_count(analysis.described<TrainingDescription>()->budget->tokens) + " tokens",
                     fmt::format("{:.1f} days", days),
                     training.budget->cost ? "cost " + short_count(*training.budget->cost)
                                           : short_count(training.budget->gpu_hours) + " GPU hours",
                     days, -1});
  if (const std::optional<Goodput>& failures = training.budget->failures) {
    figures.back().note += fmt::format(", goodput {:.1f}%", 100 * failures->goodput);
    figures.back().help = "With a checkpoint every " + format_count(failures->interval_steps, "step");
  }
}

}  // namespace

std::vector<Figure> figures_of(const Analysis& analysis) {
  const auto* training = analysis.predicted<TrainingPrediction>();
  const auto* pipeline = analysis.predicted<PipelinePrediction>();
  const Rank ranks = analysis.plan().ranks();
  std::vector<Figure> figures = {{training || pipeline ? "Step time" : "Time", format_seconds(analysis.time_s()),
                                  "predicted", analysis.time_s(), -1}};
  const auto add_bytes = [&](std::int64_t bytes, const char* title, const char* note, int better) {
    figures.push_back({title, format_bytes(bytes), note, static_cast<double>(bytes), better});
  };
  const auto add_rate = [&](double rate, const char* title, const char* note) {
    figures.push_back({title, format_bytes_per_second(rate), note, rate, 1});
  };
  if (training) add_training(analysis, *training, figures);
  if (pipeline) {
    figures.push_back({"Bubble", format_percent(pipeline->bubble), "of a rank's span", pipeline->bubble, -1});
    const double held = pipeline->peak_activations;
    figures.push_back({"Activations", fmt::format("{:g}", held), "microbatches at the peak", held, -1});
  }
  if (const auto* reshard = analysis.described<ReshardDescription>()) {
    figures.push_back({"Strategy", reshard->strategy, reshard->strategy_times_s.empty() ? "" : "the fastest"});
    add_bytes(reshard->lower_bound_bytes, "Must arrive", "at the busiest rank", 0);
    add_bytes(reshard->scratch_bytes, "Scratch", "on the fullest rank", -1);
  }
  if (const auto* load = analysis.predicted<LoadPrediction>()) {
    add_bytes(analysis.described<LoadDescription>()->scratch_bytes, "Scratch", "on the fullest rank", -1);
    add_rate(load->read_bytes_per_s, "Read rate", "over all ranks");
  }
  if (const auto* collective = analysis.predicted<CollectiveFigures>())
    add_rate(collective->results.back().busbw.value_or(0), "Bus bandwidth", "at the largest size");
  const int nodes = analysis.cluster().node_of(ranks - 1) + 1;
  figures.push_back({"Ranks", format_count(ranks), "in " + format_count(nodes, "node"), static_cast<double>(ranks)});
  return figures;
}

std::vector<std::string> notes_of(const Analysis& analysis) {
  std::vector<std::string> notes = analysis.warnings;
  if (!analysis.cluster().calibrated) notes.emplace_back("This cluster is not calibrated: run `meshwright calibrate`.");
  if (const auto* training = analysis.predicted<TrainingPrediction>())
    notes.insert(notes.end(), training->notes.begin(), training->notes.end());
  return notes;
}

std::vector<std::pair<std::string, double>> time_parts(const Analysis& analysis) {
  Named<double> found;
  if (const auto* training = analysis.predicted<TrainingPrediction>()) {
    for (const auto& [name, seconds] : training->breakdown)
      found.emplace_back(name == "bubble" ? "idle" : name, seconds);
  } else {
    for (const auto& [name, seconds] : analysis.explanation().critical_parts) found.emplace_back(name, seconds);
  }
  std::erase_if(found, [](const auto& part) { return part.second <= 0; });
  std::stable_sort(found.begin(), found.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
  return found;
}

}  // namespace meshwright::gui
