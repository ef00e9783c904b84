#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "model/frameworks/common/settings.h"
#include "model/frameworks/shell/words.h"

/// The training command of a script: its flags, and how many ranks its launchers start.
namespace meshwright::exchange {

struct Launch {
  Settings flags;
  std::optional<std::int64_t> ranks;
  /// What was assumed in reading the script.
  std::vector<std::string> assumptions;
  /// Variables that are not set, and could hide further flags.
  std::set<std::string> unknown;
  std::map<std::string, Word> variables;
  /// The Python file that it starts, if any.
  Word program;
};

/// It knows torchrun, deepspeed, accelerate, mpirun, srun and #SBATCH lines. Where no command has the flag `needed`,
/// it takes the flags in the script's variables too.
Launch read_launch(std::string_view text, const Source& source, const ScriptInputs& inputs, const std::string& needed);

/// Starts with a variable that is not set, or with a command's output.
bool is_unknown(const std::string& text);

}  // namespace meshwright::exchange
