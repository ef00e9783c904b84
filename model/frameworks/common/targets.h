#pragma once

#include <string>

#include "model/frameworks/common/handover.h"

/// Each framework's folder defines its own. A `write_` gives the file's text, which counts for nothing if there is a
/// refusal. Its `limit_` has run by then.
namespace meshwright::exchange {

void limit_megatron(Limits& layout);
std::string write_megatron(Handover& layout);

void limit_torchtitan_toml(Limits& layout);
std::string write_torchtitan_toml(Handover& layout);
void limit_torchtitan_3(Limits& layout);
std::string write_torchtitan_3(Handover& layout);
void limit_torchtitan_4(Limits& layout);
std::string write_torchtitan_4(Handover& layout);

void limit_deepspeed(Limits& layout);
std::string write_deepspeed(Handover& layout);
void limit_accelerate(Limits& layout);
std::string write_accelerate(Handover& layout);

void limit_paddle(Limits& layout);
std::string write_paddle(Handover& layout);

}  // namespace meshwright::exchange
