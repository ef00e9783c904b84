#pragma once

#include <chrono>
#include <string_view>

namespace meshwright::cli {

/// Whether standard output is a terminal that can show it, and NO_COLOR is unset.
bool wants_colour();

/// Reports long work on standard error: one line redrawn on a terminal, a line every few seconds in a log, and
/// nothing for work that ends quickly.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void show(std::string_view status);
  void clear();

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
  bool drawn_ = false;
};

}  // namespace meshwright::cli
