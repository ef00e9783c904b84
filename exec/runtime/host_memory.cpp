#include "exec/runtime/host_memory.h"

#include <algorithm>
#include <fstream>
#include <string>

namespace meshwright {
namespace {

// The number after a word, or the file's first word as a number.
std::optional<std::int64_t> read_figure(const std::string& path, const std::string& key = "") {
  std::ifstream file(path);
  for (std::string word; !key.empty() && word != key && file >> word;) {
  }
  std::int64_t figure = 0;
  return file >> figure ? std::optional(figure) : std::nullopt;
}

std::optional<std::int64_t> room_in_control_group(const std::string& folder) {
  const auto limit = read_figure(folder + "/memory.max");
  const auto used = read_figure(folder + "/memory.current");
  if (!limit || !used) return std::nullopt;
  const std::string statistics = folder + "/memory.stat";
  const std::int64_t reclaimable =
      read_figure(statistics, "active_file").value_or(0) + read_figure(statistics, "inactive_file").value_or(0);
  return std::max<std::int64_t>(0, *limit - *used + reclaimable);
}

}  // namespace

std::optional<std::int64_t> free_host_bytes() {
  const auto kibibytes = read_figure("/proc/meminfo", "MemAvailable:");
  if (!kibibytes) return std::nullopt;
  std::int64_t bytes = *kibibytes * 1024;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::string group = line.substr(3);; group.resize(group.rfind('/'))) {
      bytes = std::min(bytes, room_in_control_group("/sys/fs/cgroup" + group).value_or(bytes));
      if (group.empty()) break;
    }
  }
  return bytes;
}

}  // namespace meshwright
