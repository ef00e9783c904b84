#pragma once

#include <cstddef>
#include <string>

#include "model/plan/plan.h"

namespace meshwright {

/// "stage 1 microbatch 3 forward model.layers.7", or as much of it as the label has.
std::string label_text(const Plan& plan, const Label& label);
/// One line for an op of `program`, such as "all_gather 128 B float32 on [0-3]: src -> dst". Peers are as `rank`
/// sees them.
std::string op_text(const Plan& plan, const Program& program, const Op& op, Rank rank);

struct TextLimits {
  std::size_t programs = SIZE_MAX;
  std::size_t lines = SIZE_MAX;  // of each section; any limit leaves the routines out
};
/// Each distinct program with its ranks, an op a line.
std::string plan_text(const Plan& plan, TextLimits limits = {});

}  // namespace meshwright
