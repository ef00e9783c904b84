#pragma once

#include <string>
#include <vector>

#include "api/sweep.h"

namespace meshwright::gui {

/// A sweep's rows, ready to draw.
struct SweepTable {
  struct Row {
    /// Each varied key's value, and then each figure, as text.
    std::vector<std::string> settings, figures;
    std::string reason;  // why it cannot be planned; empty if it can
    std::string notes;
    double time_s = 0;
    bool fits = true;
  };

  explicit SweepTable(api::SweepResult its_result);

  /// As on the command line: key=value.
  std::vector<std::string> changes(const Row& row) const;
  /// Whether two jobs differ in nothing but the varied keys.
  bool is_same_job(const Value& first, const Value& second) const;

  api::SweepResult result;
  std::vector<std::string> keys, figure_titles;
  std::vector<Row> rows;
  double slowest_s = 0;
  /// The fastest that fits; -1 if none does.
  int best = -1;
};

}  // namespace meshwright::gui
