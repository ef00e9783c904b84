#include "model/checkpoint/write/staged_output.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "model/base/error.h"
#include "model/base/text.h"
#include "model/checkpoint/file.h"
#include "model/checkpoint/folder.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

/// Absolute, with links followed, so that the staging name is on the same file system as the result.
fs::path resolved(const std::string& path) {
  if (path.empty()) throw InputError("the output path is empty");
  std::error_code error;
  const fs::path full = fs::weakly_canonical(fs::absolute(path), error);
  if (error) throw InputError("{}: cannot write it: {}", path, error.message());
  return full.has_filename() ? full : full.parent_path();
}

/// Whether the formats give their data or index this name. Any other safetensors file is the user's own.
bool is_saved_name(const std::string& name) {
  constexpr std::array kPatterns = {"model.safetensors",
                                    "model-*-of-*.safetensors",
                                    "model.safetensors.index.json",
                                    "adapter_model.safetensors",
                                    "optimizer.safetensors",
                                    "shard-*-of-*.safetensors",
                                    "*.distcp",
                                    "*.metadata",
                                    "common.pt"};
  const bool of_a_rank =
      glob_matches("*_*.safetensors", name) && name.find_first_not_of("0123456789_") == name.find('.');
  return of_a_rank || std::any_of(kPatterns.begin(), kPatterns.end(),
                                  [&](const char* pattern) { return glob_matches(pattern, name); });
}

void require_only_a_checkpoint(const std::string& folder) {
  bool found = false;
  for (const auto& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (entry.is_directory() || !(is_saved_name(name) || is_companion_file(name))) {
      throw InputError("{}: holds {}, which is no part of a checkpoint, so it is never replaced; choose another folder",
                       folder, name);
    }
    found = found || is_saved_name(name);
  }
  if (!found) throw InputError("{}: holds no checkpoint, so it is never replaced; choose another folder", folder);
}

/// Copies the old folder's small files that the new one lacks, except those that describe the old weights.
void keep_companions(const fs::path& old, const fs::path& fresh) {
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(old, absent)) {
    const std::string name = entry.path().filename();
    if (!is_companion_file(name) || name == "config.json" || name == "adapter_config.json" || fs::exists(fresh / name))
      continue;
    std::error_code error;
    fs::copy(entry, fresh / name, fs::copy_options::copy_symlinks, error);
    if (error) throw RunError("{}: cannot keep it: {}", entry.path().string(), error.message());
    if (!entry.is_symlink()) File(fresh / name, File::Mode::kRead).sync();
  }
}

/// Afterwards `from` holds the old folder. Where the two cannot be swapped in one step, the old one steps aside first.
bool swap_folders(const std::string& from, const std::string& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_EXCHANGE) == 0) return true;
  const std::string aside = fmt::format("{}.replaced-{}", to, getpid());
  if (std::rename(to.c_str(), aside.c_str()) != 0) return false;
  if (std::rename(from.c_str(), to.c_str()) == 0) return std::rename(aside.c_str(), from.c_str()) == 0;
  const int cause = errno;
  std::rename(aside.c_str(), to.c_str());
  errno = cause;
  return false;
}

}  // namespace

std::string StagedOutput::staging_path_for(const std::string& path) {
  const fs::path full = resolved(path);
  return full.parent_path() / fmt::format(".{}.partial", full.filename().string());
}

StagedOutput::StagedOutput(const std::string& path, Kind kind, bool overwrite)
    : path_(resolved(path)), staging_path_(staging_path_for(path)), kind_(kind), overwrite_(overwrite) {
  require_replaceable();
  const bool folder = kind == Kind::kFolder;
  std::error_code error;
  fs::create_directories(fs::path(path_).parent_path(), error);
  if (fs::is_directory(fs::symlink_status(staging_path_, error)) != folder) fs::remove_all(staging_path_, error);
  if (folder && !fs::create_directory(staging_path_, error) && error) {
    throw InputError("{}: cannot write it: {}", path, error.message());
  }
  lock_ = open(staging_path_.c_str(), O_CLOEXEC | O_NOFOLLOW | (folder ? O_RDONLY : O_WRONLY | O_CREAT), 0666);
  if (lock_ < 0) throw InputError("{}: cannot write it: {}", path, std::strerror(errno));
  if (flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(lock_);
    throw InputError("{}: another process is writing it", path);
  }
  if (!folder) {
    fs::resize_file(staging_path_, 0);
    return;
  }
  for (const auto& left_over : fs::directory_iterator(staging_path_)) fs::remove_all(left_over);
}

StagedOutput::~StagedOutput() {
  std::error_code ignored;
  if (!committed_) fs::remove_all(staging_path_, ignored);
  close(lock_);
}

void StagedOutput::require_replaceable() const {
  std::error_code ignored;
  const fs::file_status status = fs::status(path_, ignored);
  if (!fs::exists(status)) return;
  if (kind_ == Kind::kFile ? !fs::is_regular_file(status) : !fs::is_directory(status)) {
    throw InputError("{}: exists, and is not a {}", path_, kind_ == Kind::kFile ? "file" : "folder");
  }
  if (kind_ == Kind::kFolder && fs::is_empty(path_, ignored)) return;
  if (!overwrite_) throw InputError("{}: exists; pass --overwrite to replace it", path_);
  if (kind_ == Kind::kFolder) require_only_a_checkpoint(path_);
}

void StagedOutput::commit() {
  require_replaceable();
  if (kind_ == Kind::kFolder) keep_companions(path_, staging_path_);
  File(staging_path_, File::Mode::kRead).sync();
  const bool renamed = std::rename(staging_path_.c_str(), path_.c_str()) == 0;
  if (!renamed && !((errno == ENOTEMPTY || errno == EEXIST) && swap_folders(staging_path_, path_))) {
    throw RunError("{}: cannot write it: {}", path_, std::strerror(errno));
  }
  File(fs::path(path_).parent_path(), File::Mode::kRead).sync();
  committed_ = true;
  std::error_code ignored;
  if (!renamed) fs::remove_all(staging_path_, ignored);
}

}  // namespace meshwright
