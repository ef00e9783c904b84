#pragma once

#include <string>

#include "model/base/field.h"

namespace meshwright {

/// Fails at `resume`, naming the keys, if the folder has this file and it describes another architecture than
/// `config`. Heads, windows and rotary angles change what weights mean, and no shape shows it.
void require_same_architecture(const Field& resume, const std::string& file, const Value& config);

}  // namespace meshwright
