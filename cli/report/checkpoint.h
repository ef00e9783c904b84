#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "model/checkpoint/checkpoint.h"

namespace meshwright::cli {

/// What `checkpoint inspect` says. Its status is 1 if the checkpoint has a fault.
Outcome inspection_of(const Checkpoint& checkpoint, bool every_tensor);

/// "Title: a, b, c", cut short if there are many; nothing if there are none.
std::string names_line(const std::string& title, const std::vector<std::string>& names);
/// Counts and names the tensors that a job leaves out, if there are any.
std::string unused_line(const std::vector<std::string>& names);

}  // namespace meshwright::cli
