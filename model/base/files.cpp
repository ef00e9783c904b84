#include "model/base/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>

#include "model/base/error.h"
#include "model/base/text.h"
#include "model/base/units.h"

namespace meshwright {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const {
    if (file != stdin) std::fclose(file);
  }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

}  // namespace

std::string read_file(const std::string& path, const std::function<std::int64_t(std::string_view)>& limit_for) {
  const File file(path == "-" ? stdin : std::fopen(path.c_str(), "rbe"));
  if (!file) throw InputError("{}: cannot read it: {}", path, std::strerror(errno));
  struct stat status {};
  fstat(fileno(file.get()), &status);
  std::string bytes;
  std::int64_t limit = 0;
  char block[1 << 16];
  while (const std::size_t got = std::fread(block, 1, sizeof block, file.get())) {
    if (bytes.empty()) limit = limit_for({block, got});
    if (std::max<std::int64_t>(std::ssize(bytes) + static_cast<std::int64_t>(got), status.st_size) > limit) {
      throw InputError("{}: the file is larger than the limit of {}", path, format_bytes(limit));
    }
    if (bytes.empty()) bytes.reserve(status.st_size);
    bytes.append(block, got);
  }
  if (std::ferror(file.get())) throw InputError("{}: cannot read it: {}", path, std::strerror(errno));
  return bytes;
}

std::string read_file(const std::string& path, std::int64_t limit) {
  return read_file(path, [limit](std::string_view) { return limit; });
}

std::string read_text_file(const std::string& path, std::int64_t limit) {
  // A log may have stray NULs, but a large file that starts with them is not worth the memory to find out.
  bool binary = false;
  std::string text;
  try {
    text = decode_text(read_file(path, [&](std::string_view start) {
      binary = decode_text(std::string(start)).find('\0') != std::string::npos;
      return binary ? std::min(limit, limits::kTextFileBytes) : limit;
    }));
  } catch (const InputError&) {
    if (binary) throw InputError("{}: this is not a text file", path);
    throw;
  }
  if (std::count(text.begin(), text.end(), '\n') > limits::kDocumentValues) {
    throw InputError("{}: too large; the limit is {} lines", path, limits::kDocumentValues);
  }
  return text;
}

void write_file(const std::string& path, std::string_view bytes) {
  namespace fs = std::filesystem;
  static std::atomic<int> serial;
  std::error_code ignored;
  // A pipe or device is written as it is, and a link keeps pointing at its file.
  const bool in_place = fs::exists(path, ignored) && !fs::is_regular_file(path, ignored);
  const std::string target = fs::is_regular_file(path, ignored) ? fs::canonical(path, ignored).string() : path;
  const std::string written = in_place ? path : fmt::format("{}.{}-{}.partial", target, getpid(), serial++);
  const File file(std::fopen(written.c_str(), "wbe"));
  if (!file) throw InputError("{}: cannot write it: {}", path, std::strerror(errno));
  const bool done = std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
                    std::fflush(file.get()) == 0 &&
                    (in_place || (fsync(fileno(file.get())) == 0 && std::rename(written.c_str(), target.c_str()) == 0));
  if (done) return;
  const int cause = errno;
  if (!in_place) std::remove(written.c_str());
  throw RunError("{}: cannot write it: {}", path, std::strerror(cause));
}

std::string user_data_folder() {
  const char* data = std::getenv("XDG_DATA_HOME");
  if (data != nullptr && *data == '/') return std::string(data) + "/meshwright";
  const char* home = std::getenv("HOME");
  return std::string(home != nullptr ? home : ".") + "/.local/share/meshwright";
}

}  // namespace meshwright
