#include "model/checkpoint/folder.h"

#include <algorithm>
#include <filesystem>

#include "model/base/error.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/checkpoint/file.h"
#include "model/checkpoint/formats/common.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kMetadataBytes = std::int64_t{1} << 30;
constexpr std::int64_t kWindowBytes = 2048;

bool ends_with_any(std::string_view name, std::initializer_list<std::string_view> endings) {
  return std::any_of(endings.begin(), endings.end(), [&](std::string_view ending) { return name.ends_with(ending); });
}

}  // namespace

Folder::Folder(std::string path) : given_path_(std::move(path)), path_(given_path_) {
  std::error_code ignored;
  if (!fs::is_directory(path_, ignored) && (fs::exists(path_, ignored) || is_checkpoint_file(path_))) {
    const fs::path file(given_path_);
    given_file_ = file.filename();
    path_ = file.has_parent_path() ? file.parent_path() : ".";
  }
  while (path_.size() > 1 && path_.back() == '/') path_.pop_back();
}

std::string Folder::read_all(const std::string& name) {
  const std::int64_t bytes = size(name).value_or(0);
  if (bytes > kMetadataBytes) {
    throw InputError("{}: the file is larger than the limit of {}", path_of(name), format_bytes(kMetadataBytes));
  }
  return read(name, 0, bytes);
}

LocalFolder::LocalFolder(const std::string& path) : Folder(path) {
  std::error_code error;
  if (!fs::exists(fs::status(path, error))) throw InputError("{}: cannot read it: {}", path, error.message());
  if (given_file().empty()) find_latest_save();
}

void LocalFolder::find_latest_save() {
  constexpr std::int64_t kMostTagBytes = 256;
  const std::vector<std::string> own = LocalFolder::names();
  const auto holds_weights = [](const std::string& name) {
    return is_checkpoint_file(name) && (!is_torch_save_file(name) || name.find("model") != std::string::npos);
  };
  if (std::any_of(own.begin(), own.end(), holds_weights)) return;
  std::vector<std::string> candidates = {"actor"};
  for (const std::string name : {"latest", "latest_checkpointed_iteration.txt"}) {
    const std::int64_t bytes = LocalFolder::size(name).value_or(0);
    if (bytes == 0 || bytes > kMostTagBytes) continue;
    const std::string tag(trim(decode_text(LocalFolder::read(name, 0, bytes))));
    require_inside_folder(tag, path_of(name));
    candidates = {tag, fmt::format("iter_{:0>7}", tag), fmt::format("global_step_{}/actor", tag)};
  }
  for (const std::string& candidate : candidates) {
    std::error_code ignored;
    if (!fs::is_directory(path_of(candidate), ignored)) continue;
    way_back_ = fs::relative(path(), path_of(candidate), ignored);
    return descend(candidate);
  }
}

std::vector<std::string> LocalFolder::surroundings() {
  std::vector<std::string> found;
  std::error_code ignored;
  const auto list = [&](const std::string& inner, bool all) {
    const std::size_t first = found.size();
    for (const auto& entry : fs::directory_iterator(path_of(inner), ignored)) {
      const std::string name = entry.path().filename();
      const bool folder = entry.is_directory(ignored);
      if (inner.empty() ? folder && name != "huggingface" : all || (!folder && is_companion_file(name)))
        found.push_back((fs::path(inner) / name).string() + (folder ? "/" : ""));
    }
    std::sort(found.begin() + static_cast<std::ptrdiff_t>(first), found.end());
  };
  list("", true);
  list("huggingface", true);
  if (!way_back_.empty()) list(way_back_, false);
  return found;
}

LocalFolder::~LocalFolder() = default;

std::vector<std::string> LocalFolder::names() {
  std::vector<std::string> names;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(path(), error)) {
    std::error_code ignored;
    if (entry.is_regular_file(ignored)) names.push_back(entry.path().filename());
  }
  if (error) throw InputError("{}: cannot read it: {}", path(), error.message());
  std::sort(names.begin(), names.end());
  return names;
}

std::optional<std::int64_t> LocalFolder::size(const std::string& name) {
  std::error_code error;
  const auto bytes = fs::file_size(path_of(name), error);
  return error ? std::nullopt : std::optional<std::int64_t>(bytes);
}

std::string LocalFolder::read(const std::string& name, std::int64_t offset, std::int64_t bytes) {
  if (!last_ || last_->path() != path_of(name)) {
    last_ = std::make_unique<File>(path_of(name), File::Mode::kRead);
    last_size_ = size(name).value_or(0);
  }
  if (offset < 0 || bytes < 0 || bytes > last_size_ - offset) throw InputError("{}: is truncated", path_of(name));
  std::string result(bytes, '\0');
  last_->read(offset, result.data(), bytes);
  return result;
}

FileWindow::FileWindow(Folder& folder, std::string name, std::int64_t file_bytes)
    : folder_(&folder), name_(std::move(name)), file_bytes_(file_bytes) {}

std::string_view FileWindow::at(std::int64_t offset, std::int64_t bytes) {
  if (offset < 0 || bytes < 0 || bytes > file_bytes_ - offset) throw Malformed("is truncated");
  if (offset < start_ || offset + bytes > start_ + std::ssize(block_)) {
    block_ = folder_->read(name_, offset, std::min(std::max(bytes, kWindowBytes), file_bytes_ - offset));
    start_ = offset;
  }
  return std::string_view(block_).substr(offset - start_, bytes);
}

bool is_checkpoint_file(std::string_view name) {
  return ends_with_any(name, {".safetensors", ".distcp", ".metadata", ".index.json"}) || is_torch_save_file(name);
}

bool is_torch_save_file(std::string_view name) { return ends_with_any(name, {".pt", ".pth", ".bin", ".ckpt"}); }

bool is_companion_file(std::string_view name) {
  return !is_checkpoint_file(name) &&
         ends_with_any(name, {".json", ".model", ".tiktoken", ".jinja", "merges.txt", "vocab.txt"});
}

void require_inside_folder(const std::string& name, const std::string& metadata_path) {
  const fs::path path(name);
  const bool climbs = std::any_of(path.begin(), path.end(), [](const fs::path& part) { return part == ".."; });
  if (name.empty() || path.is_absolute() || climbs || name.find('\0') != std::string::npos) {
    throw InputError("{}: the path \"{}\" leaves the checkpoint's folder", metadata_path, name);
  }
}

}  // namespace meshwright
