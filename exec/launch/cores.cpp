#include "exec/launch/cores.h"

#include <sched.h>

#include <algorithm>

namespace meshwright {

Cores allowed_cores() {
  cpu_set_t mask;
  Cores cores;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return cores;
  for (std::int32_t core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.push_back(core);
  }
  return cores;
}

int ranks_sharing(const Cores& own, std::span<const Cores> on_host) {
  const auto is_own = [&](std::int32_t core) { return std::binary_search(own.begin(), own.end(), core); };
  return static_cast<int>(std::count_if(on_host.begin(), on_host.end(), [&](const Cores& other) {
    return own.empty() || other.empty() || std::any_of(other.begin(), other.end(), is_own);
  }));
}

}  // namespace meshwright
