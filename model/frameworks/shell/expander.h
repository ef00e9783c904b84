#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/frameworks/shell/words.h"

namespace meshwright::exchange {

inline constexpr std::string_view kSeparators = "\n;&|()";

/// As a test sees it when nothing else is set.
std::string without_unset(std::string_view text);
std::vector<Word> split_blanks(std::string_view text, int line);

/// What a script shares with the files and functions that it goes into.
struct ShellState {
  std::map<std::string, Word> variables;
  /// $1 and on. Without any, they count as not set.
  std::vector<std::string> arguments;
  std::size_t expanded = 0;
  int depth = 0;
};

/// Takes words from a script's text, and expands them.
class Expander {
 public:
  Expander(std::string_view text, std::string file, int line, ShellState& state)
      : rest_(text), file_(std::move(file)), line_(line), state_(state) {}
  virtual ~Expander() = default;

 protected:
  char take();
  bool skip(std::string_view start);
  void skip_blanks(bool lines_too);
  /// Up to the bracket that closes one already taken.
  std::string take_bracketed(char open, char close);
  /// With `splits`, an expansion with blanks gives several words even within quotes, as "${ARRAY[@]}" must.
  std::vector<Word> read_word(bool splits);

  std::string value_of(std::string_view name, const std::string& otherwise);
  std::optional<double> arithmetic(const std::string& text);
  virtual void set(const std::string& name, Word value) = 0;
  /// Counts against the limit on all expansions, since a variable can double itself on every line.
  void spend(std::size_t bytes);
  /// Runs `body` one level further in.
  void nest(const std::function<void()>& body);

  std::string_view rest_;
  std::string file_;
  int line_;
  ShellState& state_;

 private:
  bool skip_continuation();
  std::optional<std::string> lookup(std::string_view name) const;
  void within(std::string_view text, const std::function<void()>& body);
  std::string expand();
  std::string expand_braces(const std::string& inside);
  std::string expand_inner(std::string_view text);
  std::string substitute(const std::string& command);
};

}  // namespace meshwright::exchange
