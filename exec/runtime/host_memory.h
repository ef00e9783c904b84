#pragma once

#include <cstdint>
#include <optional>

namespace meshwright {

/// What this process could still allocate without swapping: the machine's figure, or its container's if that is less.
std::optional<std::int64_t> free_host_bytes();

}  // namespace meshwright
