#pragma once

#include "model/frameworks/common/log_reading.h"

namespace meshwright::exchange {

bool looks_like_torchtitan_log(std::string_view text);
/// torchtitan says what it builds and applies as it starts, and then gives each GPU's tokens a second.
std::vector<Attempt> read_torchtitan_log(std::string_view text, const Source& source);

}  // namespace meshwright::exchange
