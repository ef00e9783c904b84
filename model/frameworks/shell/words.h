#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace meshwright::exchange {

struct Word {
  std::string text;
  int line = 0;
};

struct ShellScript {
  std::vector<std::vector<Word>> commands;
  /// The last value of each variable, in words.
  std::vector<std::vector<Word>> variables;
  /// About branches that the script alone does not settle.
  std::vector<std::string> assumptions;
};

/// Reads quotes, comments, continued lines, variables, arrays, ${NAME:-default} and whole-number arithmetic. It follows
/// `if`, `case`, && and ||, and leaves what it cannot know, such as $1 or $(command), with its dollar sign.
ShellScript read_shell_script(std::string_view text, const std::string& file);

}  // namespace meshwright::exchange
