#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/checkpoint/checkpoint.h"

namespace meshwright {

/// A part of `wanted` that no chunk covers, or that two do, in words; nothing if it is covered exactly once.
std::optional<std::string> find_coverage_fault(const StoredTensor& tensor, const Box& wanted);

/// Throws InputError unless every element of `wanted` lies in exactly one chunk, whose file is sound.
void require_readable(const Checkpoint& checkpoint, const StoredTensor& tensor, const Box& wanted);

/// Every missing or damaged file, hole and overlap, a line each.
std::vector<std::string> list_faults(const Checkpoint& checkpoint);

}  // namespace meshwright
