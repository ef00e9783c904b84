#pragma once

#include <string>
#include <vector>

#include "model/frameworks/common/settings.h"

namespace meshwright::exchange {

/// A config of the network that the flags build. Throws InputError for a flag that changes it in a way that we do not
/// model.
Value read_megatron_model(Settings& flags, std::vector<std::string>& notes);

/// The field's text without brackets, and with its repeats written out: (ab)*2 is abab, and t*3 is ttt.
std::string unrolled(const Field& field);

}  // namespace meshwright::exchange
