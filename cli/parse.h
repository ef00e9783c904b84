#pragma once

#include <optional>

#include "cli/command.h"

namespace meshwright::cli {

struct Invocation {
  const Command* command = nullptr;
  Arguments arguments;
};

/// Nothing if it has answered --help or --version itself. Throws InputError.
std::optional<Invocation> parse_command_line(int argc, char** argv);

/// Its own options, and those that every command has.
std::vector<Option> options_of(const Command& command);

}  // namespace meshwright::cli
