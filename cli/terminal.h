#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

namespace meshwright::cli {

/// These add colour only when standard output is a terminal and NO_COLOR is unset.
std::string bold(std::string_view text);
std::string faint(std::string_view text);
std::string good(std::string_view text);
std::string bad(std::string_view text);
/// For a front whose text does not go straight to standard output. Call it before any other thread prints.
void use_no_colour();

/// Those that are not empty, with a blank line between each two.
std::string joined_paragraphs(const std::vector<std::string>& paragraphs);

/// "note: ...", a line each.
std::string note_lines(const std::vector<std::string>& notes);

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
