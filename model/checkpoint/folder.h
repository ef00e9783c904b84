#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace meshwright {

class File;

/// The files of a checkpoint, as the format readers see them. They need not be on this machine.
class Folder {
 public:
  virtual ~Folder() = default;

  /// What the user named: the folder, or one file in it.
  const std::string& given_path() const { return given_path_; }
  const std::string& path() const { return path_; }
  /// The file's name if the user named one, else empty.
  const std::string& given_file() const { return given_file_; }
  std::string path_of(const std::string& name) const { return path_ + "/" + name; }

  /// The regular files directly in the folder, sorted.
  virtual std::vector<std::string> names() = 0;
  /// Relative paths of what goes with those: subfolders, which end in a slash, the small files of verl's
  /// `huggingface` folder, and those beside the file that named this save as the latest.
  virtual std::vector<std::string> surroundings() { return {}; }
  /// Nothing if there is no such regular file.
  virtual std::optional<std::int64_t> size(const std::string& name) = 0;
  /// Throws InputError if the range is not all there.
  virtual std::string read(const std::string& name, std::int64_t offset, std::int64_t bytes) = 0;
  std::string read_all(const std::string& name);

  /// How many ranks were asked for their files, and which of them have one.
  virtual std::int32_t ranks() const { return 0; }
  virtual bool is_seen_by(std::int32_t /*rank*/, const std::string& /*name*/) const { return true; }

 protected:
  /// A path is a file's if it is one on this machine, or is named as a checkpoint's files are and is no folder here.
  explicit Folder(std::string path);
  void descend(const std::string& subfolder) { path_ = path_of(subfolder); }

 private:
  std::string given_path_;
  std::string path_;
  std::string given_file_;
};

class LocalFolder final : public Folder {
 public:
  /// A run's folder stands for the save that Megatron's, verl's or DeepSpeed's file names as the latest. Throws
  /// InputError if there is no such path.
  explicit LocalFolder(const std::string& path);
  ~LocalFolder() override;

  std::vector<std::string> names() override;
  std::vector<std::string> surroundings() override;
  std::optional<std::int64_t> size(const std::string& name) override;
  std::string read(const std::string& name, std::int64_t offset, std::int64_t bytes) override;

 private:
  void find_latest_save();

  std::string way_back_;  // to the folder that the user named, if that is another
  std::unique_ptr<File> last_;
  std::int64_t last_size_ = 0;
};

/// Serves the many short reads of a parser from one of a folder's files, a small block at a time.
class FileWindow {
 public:
  FileWindow(Folder& folder, std::string name, std::int64_t file_bytes);

  /// Good until the next call. Throws Malformed if the file lacks the range.
  std::string_view at(std::int64_t offset, std::int64_t bytes);

 private:
  Folder* folder_;
  std::string name_;
  std::int64_t file_bytes_;
  std::int64_t start_ = 0;
  std::string block_;
};

/// Whether a file's name is that of a checkpoint's own data or index.
bool is_checkpoint_file(std::string_view name);
bool is_torch_save_file(std::string_view name);
/// Whether it is one of the small files that go with a model's weights: its configuration, tokenizer and the like.
bool is_companion_file(std::string_view name);

/// Throws InputError, blaming `metadata_path`, unless the name stays inside the folder.
void require_inside_folder(const std::string& name, const std::string& metadata_path);

}  // namespace meshwright
