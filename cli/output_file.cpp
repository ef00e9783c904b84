#include "cli/output_file.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "model/base/error.h"

namespace meshwright::cli {

void require_writable_file(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (path.empty() || fs::is_directory(path, ignored)) throw InputError("'{}': expected a file's name", path);
  const bool in_place = fs::exists(path, ignored) && !fs::is_regular_file(path, ignored);
  const fs::path needed = in_place ? fs::path(path) : fs::absolute(path).parent_path() / ".";
  if (access(needed.c_str(), W_OK) != 0) throw InputError("{}: cannot write it: {}", path, std::strerror(errno));
}

}  // namespace meshwright::cli
