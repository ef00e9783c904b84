#pragma once

#include <fstream>
#include <string>
#include <vector>

#include "model/job/job.h"

namespace meshwright::testing {

struct PublishedRun {
  std::string source;
  bool fits = false;
  /// These two are 0 where they were not measured.
  double time_s = 0;
  double first_stage_peak_bytes = 0;
  Value job;
};

/// A quoted cell may hold commas. Its quotes are dropped, and so are those within it, which YAML does not need.
inline std::vector<std::string> cells_of(const std::string& line) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (const char c : line) {
    if (c == '"') {
      quoted = !quoted;
    } else if (c == ',' && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += c;
    }
  }
  return cells;
}

/// After the source, the sweep and three measurements, each column is a key of the job.
inline std::vector<PublishedRun> read_published_runs(bool recent = false) {
  constexpr std::size_t kFirstKey = 5;
  std::ifstream file(recent ? "data/measurements/recent-steps.csv" : "data/measurements/training-steps.csv");
  std::string line;
  std::getline(file, line);
  const std::vector<std::string> keys = cells_of(line);
  std::vector<PublishedRun> runs;
  while (std::getline(file, line)) {
    const std::vector<std::string> cells = cells_of(line);
    const auto number = [&](std::size_t i) { return cells.at(i).empty() ? 0 : std::stod(cells[i]); };
    runs.push_back({cells.at(0), cells.at(2) == "true", number(3), number(4), Value::map({{"kind", "train"}})});
    for (std::size_t i = kFirstKey; i < cells.size(); ++i) {
      if (!cells[i].empty()) apply_override(runs.back().job, keys.at(i) + "=" + cells[i]);
    }
  }
  return runs;
}

}  // namespace meshwright::testing
