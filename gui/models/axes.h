#pragma once

#include <string>
#include <vector>

namespace meshwright::gui {

/// The stretch of a step that the views show, in seconds. It always lies within the step.
class TimeWindow {
 public:
  TimeWindow() = default;
  explicit TimeWindow(double total);

  double begin() const { return begin_; }
  double span() const { return span_; }
  double end() const { return begin_ + span_; }
  double total() const { return total_; }
  bool is_whole() const { return span_ >= total_; }
  /// These two take 0 for the window's left edge and 1 for its right.
  double share_of(double time) const { return (time - begin_) / span_; }
  double time_at(double share) const { return begin_ + share * span_; }

  TimeWindow showing(double from, double to) const;
  /// The time at `pivot` stays where it is.
  TimeWindow zoomed(double factor, double pivot) const;
  TimeWindow panned(double share) const { return showing(time_at(share), time_at(share + 1)); }

 private:
  double begin_ = 0, span_ = 1, total_ = 1;
};

struct Tick {
  double value = 0;
  std::string label;
};

enum class Unit { kSeconds, kBytes, kBytesPerSecond };

/// Round values from `from` to `to`, about `count` of them, each labelled with its unit.
std::vector<Tick> ticks(double from, double to, double count, Unit unit);

std::string format_percent(double share);

}  // namespace meshwright::gui
