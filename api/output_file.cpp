#include "api/output_file.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "model/base/document.h"
#include "model/base/error.h"
#include "model/base/files.h"
#include "model/base/text.h"

namespace meshwright::api {

void require_writable_file(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (path.empty() || fs::is_directory(path, ignored)) throw InputError("'{}': expected a file's name", path);
  const bool in_place = fs::exists(path, ignored) && !fs::is_regular_file(path, ignored);
  const fs::path needed = in_place ? fs::path(path) : fs::absolute(path).parent_path() / ".";
  if (access(needed.c_str(), W_OK) != 0) throw InputError("{}: cannot write it: {}", path, std::strerror(errno));
}

void require_output_file(const std::string& option, const std::optional<std::string>& path, const Storage& storage,
                         const std::vector<std::string>& inputs) {
  if (!path) return;
  require_writable_file(*path);
  std::vector<std::string> files = {storage.path()};
  for (const std::string& word : inputs) files.insert(files.end(), {word, word.substr(word.find('=') + 1)});
  for (const std::string& file : files) {
    std::error_code ignored;
    if (std::filesystem::is_regular_file(file, ignored) && std::filesystem::equivalent(file, *path, ignored))
      refuse_option(option, fmt::format("it would overwrite {}, which this command reads", file));
  }
}

void write_job_file(const std::string& path, const Value& job, const std::string& comments) {
  write_file(path, lower(path).ends_with(".json") ? to_json(job, true) + "\n" : comments + to_yaml(job));
}

}  // namespace meshwright::api
