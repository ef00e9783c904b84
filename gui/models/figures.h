#pragma once

#include <string>
#include <vector>

#include "gui/models/analysis.h"

namespace meshwright::gui {

/// One of the few numbers that sum a result up.
struct Figure {
  std::string title;
  std::string text;
  std::string note;
  double number = 0;
  /// -1 where less is better, 1 where more is, else 0.
  int better = 0;
  bool alarming = false;
  /// Low and high, in the unit of `number`; or empty.
  std::vector<double> range;
  std::string help;
};

/// The time first.
std::vector<Figure> figures_of(const Analysis& analysis);

/// What the user should know before trusting the figures: warnings first.
std::vector<std::string> notes_of(const Analysis& analysis);

/// Where the time goes, in seconds: a rank's step for training, else the critical path.
std::vector<std::pair<std::string, double>> time_parts(const Analysis& analysis);

}  // namespace meshwright::gui
