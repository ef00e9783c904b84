#include <algorithm>
#include <filesystem>

#include "model/base/bundled.h"
#include "model/base/text.h"
#include "model/job/job.h"
#include "model/pipeline/schedule.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

bool is_one_of(std::string_view name, const std::vector<std::string>& names) {
  return std::any_of(names.begin(), names.end(), [&](const std::string& other) { return same_name(name, other); });
}

// Whether the reader of this key takes the text for a path. A preset's name stays one beside a file or folder that is
// named like it, except that a model's own config.json comes first.
bool names_a_path(std::string_view key, std::string_view parent, const Field& field) {
  if (same_name(key, "preset")) return names_a_path(parent, "", field);
  const std::string name = field.text();
  std::error_code unreadable;
  const auto exists = [&] { return fs::exists(field.path(), unreadable); };
  const auto is_file = [&] { return exists() && !fs::is_directory(field.path(), unreadable); };
  if (same_name(key, "model")) {
    return bundled_text("models", name) ? fs::exists(field.path() + "/config.json", unreadable) : exists();
  }
  if (same_name(key, "cluster")) return !bundled_text("clusters", name) && !same_name(name, "none") && is_file();
  if (same_name(key, "framework")) return !bundled_text("frameworks", name) && is_file();
  if (same_name(key, "schedule")) return !is_one_of(name, schedule_names()) && is_file();
  if (same_name(key, "topology")) return !same_name(parent, "network") && is_file();
  return is_one_of(key, {"weights", "tokens", "checkpoint", "adapter", "resume"}) && exists();
}

Value resolved(const Value& given, std::string_view key, std::string_view parent) {
  Value value = Value::map();
  if (given.is_map()) {
    for (std::size_t i = 0; i < given.size(); ++i)
      value.append(given.keys()[i], resolved(given.items()[i], given.keys()[i], key));
  } else if (given.is_text() && !given.text().empty() && names_a_path(key, parent, Field(given))) {
    value = fs::absolute(Field(given).path()).string();
  } else {
    return given;
  }
  value.locate(given.source(), given.line());
  return value;
}

}  // namespace

Value with_absolute_paths(const Value& job) { return resolved(job, "", ""); }

}  // namespace meshwright
