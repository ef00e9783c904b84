#include "cli/command.h"

#include <algorithm>

namespace meshwright::cli {
namespace {

std::vector<Command>& registry() {
  static std::vector<Command> all;
  return all;
}

}  // namespace

Registration::Registration(Command command) {
  const auto later = std::find_if(registry().begin(), registry().end(),
                                  [&](const Command& other) { return other.position > command.position; });
  registry().insert(later, std::move(command));
}

const std::vector<Command>& commands() { return registry(); }

}  // namespace meshwright::cli
