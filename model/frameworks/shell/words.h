#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "model/base/value.h"
#include "model/frameworks/import.h"

namespace meshwright::exchange {

struct Word {
  std::string text;
  /// For a word of a file that the script reads, the line that reads it.
  int line = 0;
};

struct ShellScript {
  std::vector<std::vector<Word>> commands;
  /// The last value of each variable.
  std::map<std::string, Word> variables;
  /// About branches that the script alone does not settle, and files that could not be read.
  std::vector<std::string> assumptions;
};

/// Reads quotes, comments, continued lines, variables, arrays, ${NAME:-default}, whole-number arithmetic and functions.
/// It follows `if`, `case`, && and ||, and goes into the files that `source`, `.`, `sh` and `bash` name. What it cannot
/// know, such as $(command), it leaves with its dollar sign. It runs nothing.
ShellScript read_shell_script(std::string_view text, const Source& source, const ScriptInputs& inputs);

/// Whether the command looks like the one that trains.
bool starts_python(const std::vector<Word>& command);

}  // namespace meshwright::exchange
