#pragma once

#include "model/frameworks/common/log_reading.h"

namespace meshwright::exchange {

bool looks_like_megatron_log(std::string_view text);
/// Megatron prints its arguments on the first rank, its iterations on the last, and memory on each of the first
/// replica.
std::vector<Attempt> read_megatron_log(std::string_view text, const Source& source, std::vector<std::string>& notes);

}  // namespace meshwright::exchange
