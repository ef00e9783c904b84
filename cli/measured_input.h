#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace meshwright::cli {

/// The words of `import` and `calibrate`: what to read, and key=value pairs that say what the logs do not.
struct MeasuredInput {
  std::vector<std::string> sources;
  Value given = Value::map();
};

MeasuredInput read_measured_input(const Arguments& arguments);
/// "note: ...", a line each.
std::string notes_text(const std::vector<std::string>& notes);

}  // namespace meshwright::cli
