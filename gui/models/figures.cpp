#include "gui/models/figures.h"

#include <algorithm>
#include <cmath>

#include "gui/models/axes.h"
#include "model/base/units.h"

namespace meshwright::gui {
namespace {

std::string short_count(double count) {
  if (count < 1e4) return format_count(std::llround(count));
  std::string_view suffixes = "kMBT";
  for (count /= 1e3; count >= 999.5 && suffixes.size() > 1; count /= 1e3) suffixes.remove_prefix(1);
  return fmt::format("{:.3g}{}", count, suffixes[0]);
}

void add_training(const Analysis& analysis, std::vector<Figure>& figures) {
  const Value& summary = analysis.summary();
  const double rate = summary["tokens_per_s"].number(), mfu = summary["mfu"].number();
  figures.push_back({"MFU", format_percent(mfu), "of peak FLOP/s", mfu, 1});
  figures.push_back({"Tokens/s", short_count(rate), short_count(rate / analysis.plan().ranks()) + " a GPU", rate, 1});
  const std::int64_t spare = summary["spare_bytes"].integer(), need = analysis.cluster().device.memory_bytes - spare;
  const bool fits = summary["fits"].flag();
  figures.push_back({"Peak memory", format_bytes(need),
                     fits        ? "fits, " + format_bytes(spare) + " spare"
                     : spare < 0 ? format_bytes(-spare) + " too much"
                                 : "the host is full",
                     static_cast<double>(need), -1, !fits});
  if (!summary.contains("days")) return;
  const double days = summary["days"].number();
  figures.push_back({short_count(analysis.plan().facts["budget"]["tokens"].number()) + " tokens",
                     fmt::format("{:.1f} days", days),
                     summary.contains("cost") ? "cost " + short_count(summary["cost"].number())
                                              : short_count(summary["gpu_hours"].number()) + " GPU hours",
                     days, -1});
}

}  // namespace

std::vector<Figure> figures_of(const Analysis& analysis) {
  const Value &summary = analysis.summary(), &facts = analysis.plan().facts;
  const bool steps = summary.contains("bubble");
  const Rank ranks = analysis.plan().ranks();
  std::vector<Figure> figures = {
      {steps ? "Step time" : "Time", format_seconds(analysis.time_s()), "predicted", analysis.time_s(), -1}};
  if (analysis.plan().kind == "train") add_training(analysis, figures);
  if (analysis.plan().kind == "pipeline") {
    figures.push_back(
        {"Bubble", format_percent(summary["bubble"].number()), "of a rank's span", summary["bubble"].number(), -1});
    const double held = summary["peak_activations"].number();
    figures.push_back({"Activations", fmt::format("{:g}", held), "microbatches at the peak", held, -1});
  }
  if (facts.contains("strategy"))
    figures.push_back({"Strategy", facts["strategy"].text(), facts.contains("strategy_times_s") ? "the fastest" : ""});
  const auto add_bytes = [&](const char* key, const char* title, const char* note, int better) {
    if (facts.contains(key))
      figures.push_back({title, format_bytes(facts[key].integer()), note, facts[key].number(), better});
  };
  add_bytes("lower_bound_bytes", "Must arrive", "at the busiest rank", 0);
  add_bytes("scratch_bytes", "Scratch", "on the fullest rank", -1);
  const auto add_rate = [&](const Value& rate, const char* title, const char* note) {
    if (rate.is_number()) figures.push_back({title, format_bytes_per_second(rate.number()), note, rate.number(), 1});
  };
  add_rate(summary["read_bytes_per_s"], "Read rate", "over all ranks");
  if (summary["results"].size() > 0)
    add_rate(summary["results"].items().back()["busbw"], "Bus bandwidth", "at the largest size");
  const int nodes = analysis.cluster().node_of(ranks - 1) + 1;
  figures.push_back({"Ranks", format_count(ranks), fmt::format("{} × {}", format_count(nodes), analysis.cluster().name),
                     static_cast<double>(ranks)});
  return figures;
}

std::vector<std::pair<std::string, double>> time_parts(const Analysis& analysis) {
  const Value& summary = analysis.summary();
  const Value& parts = summary.contains("breakdown") ? summary["breakdown"] : summary["critical_path"]["parts"];
  std::vector<std::pair<std::string, double>> found;
  for (std::size_t i = 0; i < parts.keys().size(); ++i) {
    if (parts.items()[i].number() > 0)
      found.emplace_back(parts.keys()[i] == "bubble" ? "idle" : parts.keys()[i], parts.items()[i].number());
  }
  std::stable_sort(found.begin(), found.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
  return found;
}

}  // namespace meshwright::gui
