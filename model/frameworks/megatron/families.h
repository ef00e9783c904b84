#pragma once

#include <string>

#include "model/frameworks/common/settings.h"

/// From `general`, a config of the type megatron_gpt, to one of Hugging Face's families.
namespace meshwright::exchange {

/// The family that has the same network, if any has. With another kind of attention, one must.
Value in_family(Value general, Settings& flags);
Value as_hybrid(const Value& general, const std::string& pattern, Settings& flags);

}  // namespace meshwright::exchange
