#pragma once

#include <functional>
#include <string>
#include <vector>

#include "model/frameworks/common/settings.h"

namespace meshwright::exchange {

/// A config of the network that the flags build. Throws InputError for a flag that changes it in a way that we do not
/// model.
Value read_megatron_model(Settings& flags, std::vector<std::string>& notes);

/// The field's text without brackets, and with its repeats written out: (ab)*2 is abab, and t*3 is ttt.
std::string unrolled(const Field& field);

using MarkRule = std::function<bool(std::int64_t layer, std::int64_t period)>;
/// A 0 or a 1 for each block. The flag is such a list, or a period for the rule.
std::string read_marks(const Field& field, std::int64_t layers, const MarkRule& rule);

/// HybridModel's letter for each layer, with a bar between stages. Empty for a GPTModel.
std::string hybrid_pattern(Settings& flags);

}  // namespace meshwright::exchange
