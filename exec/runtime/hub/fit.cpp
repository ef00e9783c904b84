#include "exec/runtime/hub/fit.h"

#include <fmt/core.h>

#include <map>

#include "model/base/text.h"
#include "model/base/units.h"

namespace meshwright {

std::optional<std::string> find_misfit(const std::vector<Value>& needs, const std::vector<std::string>& hosts) {
  struct Pool {
    std::string name;
    std::vector<std::int32_t> ranks;
    std::int64_t needed = 0;
    std::int64_t for_libraries = 0;
    std::int64_t free = INT64_MAX;
  };
  std::map<std::pair<std::string, std::string>, Pool> pools;
  for (std::int32_t rank = 0; rank < std::ssize(needs); ++rank) {
    const Value& need = needs[rank];
    const auto draw = [&](const std::string& key, const std::string& name, std::int64_t bytes, const Value& free) {
      Pool& pool = pools[{hosts[rank], key}];
      pool.name = name;
      if (bytes > 0 && (pool.ranks.empty() || pool.ranks.back() != rank)) pool.ranks.push_back(rank);
      pool.needed += bytes;
      if (!free.is_null()) pool.free = std::min(pool.free, free.integer());
    };
    // Where each rank sees only its own GPU they are all cuda:0, and only the bus tells them apart.
    const std::string& device = need["device"].text();
    const std::string key = need["shares_host_memory"].flag() ? ""
                            : need["bus_id"].text().empty()   ? device
                                                              : need["bus_id"].text();
    draw(key, key.empty() ? hosts[rank] : device + " on " + hosts[rank], need["device_bytes"].integer(),
         need["free_device_bytes"]);
    pools[{hosts[rank], key}].for_libraries += need["library_bytes"].integer();
    draw("", hosts[rank], need["host_bytes"].integer(), need["free_host_bytes"]);
  }
  for (const auto& [key, pool] : pools) {
    if (pool.needed + pool.for_libraries <= pool.free) continue;
    const bool one = pool.ranks.size() == 1;
    const std::string more = pool.for_libraries > 0
                                 ? fmt::format(" and about {} for NCCL and cuBLAS", format_bytes(pool.for_libraries))
                                 : "";
    return fmt::format("the plan does not fit in memory: {} {} {} {}{}, and {} has {} free", one ? "rank" : "ranks",
                       format_ranges(pool.ranks), one ? "needs" : "need", format_bytes(pool.needed), more, pool.name,
                       format_bytes(pool.free));
  }
  return std::nullopt;
}

}  // namespace meshwright
