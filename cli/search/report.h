#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/search/search.h"

namespace meshwright::cli {

/// What --measure found of a layout.
struct MeasuredLayout {
  FoundLayout layout;
  int predicted_place = 0;  // from 1
  double time_s = 0;
  bool timed_compute = false;
  std::int64_t run_id = 0;
};

Value layout_json(const FoundLayout& layout);
Value search_json(const SearchResult& result);
Value measured_json(const std::vector<MeasuredLayout>& measured);

std::string search_report(const SearchResult& result);
std::string sweep_report(const std::vector<SearchResult>& results);
std::string measured_report(const std::vector<MeasuredLayout>& measured);

}  // namespace meshwright::cli
