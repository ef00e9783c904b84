#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace meshwright {

/// An open regular file, read and written by position. Its errors name it.
class File {
 public:
  enum class Mode : std::uint8_t { kRead, kWrite };

  /// kWrite makes the file if need be, and keeps what it holds. Throws InputError.
  File(std::string path, Mode mode);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::string& path() const { return path_; }
  /// Throws InputError if the file ends first.
  void read(std::int64_t offset, void* to, std::int64_t bytes) const;
  /// These throw RunError.
  void write(std::int64_t offset, const void* from, std::int64_t bytes) const;
  void write(std::int64_t offset, std::string_view bytes) const { write(offset, bytes.data(), std::ssize(bytes)); }
  /// Claims the space, where the file system can, so that a full disk shows before any long work.
  void reserve(std::int64_t bytes) const;
  /// Copies inside the kernel. Returns how many bytes it managed, which is none between some file systems.
  std::int64_t copy_from(const File& source, std::int64_t source_offset, std::int64_t offset, std::int64_t bytes) const;
  /// Lets the disk start on a written range, so that `sync` has little left to wait for.
  void start_sync(std::int64_t offset, std::int64_t bytes) const;
  void sync() const;

 private:
  std::string path_;
  int descriptor_;
};

}  // namespace meshwright
