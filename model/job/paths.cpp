#include <algorithm>
#include <filesystem>

#include "model/base/text.h"
#include "model/job/job.h"

namespace meshwright {
namespace {

// Keys whose value may name a file. Most may name a preset instead, so only a file that exists counts.
constexpr std::string_view kPathKeys[] = {"weights", "tokens",    "checkpoint", "model",    "cluster", "preset",
                                          "adapter", "framework", "schedule",   "topology", "resume"};

}  // namespace

Value with_absolute_paths(const Value& job) {
  if (!job.is_map()) return job;
  Value resolved = Value::map();
  resolved.locate(job.source(), job.line());
  for (std::size_t i = 0; i < job.size(); ++i) {
    const Value& given = job.items()[i];
    Value& value = resolved.append(job.keys()[i], with_absolute_paths(given));
    const auto is_key = [&](std::string_view key) { return same_name(key, job.keys()[i]); };
    if (!given.is_text() || given.text().empty() || std::none_of(std::begin(kPathKeys), std::end(kPathKeys), is_key))
      continue;
    std::error_code unreadable;
    const std::string path = Field(given).path();
    if (!std::filesystem::exists(path, unreadable)) continue;
    value = std::filesystem::absolute(path).string();
    value.locate(given.source(), given.line());
  }
  return resolved;
}

}  // namespace meshwright
