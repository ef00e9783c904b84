#include "gui/models/axes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace meshwright::gui {
namespace {

constexpr double kShortestWindow = 1e-8;

struct Scale {
  double size;
  const char* name;
};

Scale scale_for(double largest, Unit unit) {
  static const std::vector<Scale> kScales[] = {
      {{1e-9, "ns"}, {1e-6, "µs"}, {1e-3, "ms"}, {1, "s"}},
      {{1, "B"}, {0x1p10, "KiB"}, {0x1p20, "MiB"}, {0x1p30, "GiB"}, {0x1p40, "TiB"}},
      {{1, "B/s"}, {1e3, "kB/s"}, {1e6, "MB/s"}, {1e9, "GB/s"}, {1e12, "TB/s"}}};
  const std::vector<Scale>& scales = kScales[static_cast<int>(unit)];
  Scale chosen = scales.front();
  for (const Scale& scale : scales) {
    if (largest >= scale.size) chosen = scale;
  }
  return chosen;
}

}  // namespace

TimeWindow::TimeWindow(double total) : span_(std::max(total, kShortestWindow)), total_(span_) {}

TimeWindow TimeWindow::showing(double from, double to) const {
  TimeWindow window = *this;
  window.span_ = std::clamp(to - from, kShortestWindow, total_);
  window.begin_ = std::clamp(from, 0.0, total_ - window.span_);
  return window;
}

TimeWindow TimeWindow::zoomed(double factor, double pivot) const {
  const double span = std::clamp(span_ / factor, kShortestWindow, total_);
  const double from = time_at(pivot) - pivot * span;
  return span >= total_ ? TimeWindow(total_) : showing(from, from + span);
}

std::vector<Tick> ticks(double from, double to, double count, Unit unit) {
  if (!(to > from) || !std::isfinite(to - from)) return {};
  const Scale scale = scale_for(to, unit);
  const double rough = (to - from) / scale.size / std::max(count, 1.0);
  const double decade = std::pow(10, std::floor(std::log10(rough))), lead = rough / decade;
  const double step = decade * (lead < 1.5 ? 1 : lead < 3.5 ? 2 : lead < 7.5 ? 5 : 10);
  const int decimals = std::max(0, static_cast<int>(std::ceil(-std::log10(step) - 1e-9)));
  std::vector<Tick> found;
  for (double n = std::ceil(from / scale.size / step); n * step * scale.size <= to * (1 + 1e-12) && found.size() < 100;
       ++n) {
    found.push_back({n * step * scale.size, n == 0 ? "0" : fmt::format("{:.{}f} {}", n * step, decimals, scale.name)});
  }
  return found;
}

std::string format_percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

}  // namespace meshwright::gui
