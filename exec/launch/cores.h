#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace meshwright {

/// Ascending core numbers.
using Cores = std::vector<std::int32_t>;

/// Those that this process may run on. Empty if the system does not tell.
Cores allowed_cores();

/// How many of a host's ranks may run on a core of `own`, which is one of them. It is 1 where a launcher has bound each
/// rank to cores of its own, and all of them where none is bound.
int ranks_sharing(const Cores& own, std::span<const Cores> on_host);

}  // namespace meshwright
