#include "model/checkpoint/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "model/base/error.h"

namespace meshwright {

// O_NONBLOCK keeps a pipe that bears a data file's name from hanging the open.
File::File(std::string path, Mode mode)
    : path_(std::move(path)),
      descriptor_(
          open(path_.c_str(), O_CLOEXEC | O_NONBLOCK | (mode == Mode::kRead ? O_RDONLY : O_WRONLY | O_CREAT), 0666)) {
  if (descriptor_ < 0) {
    throw InputError("{}: cannot {} it: {}", path_, mode == Mode::kRead ? "read" : "write", std::strerror(errno));
  }
}

File::~File() { close(descriptor_); }

void File::read(std::int64_t offset, void* to, std::int64_t bytes) const {
  for (std::int64_t done = 0; done < bytes;) {
    const ssize_t got = pread(descriptor_, static_cast<char*>(to) + done, bytes - done, offset + done);
    if (got == 0) throw InputError("{}: is truncated: it ends before byte {}", path_, offset + bytes);
    if (got < 0 && errno != EINTR) throw RunError("{}: cannot read it: {}", path_, std::strerror(errno));
    if (got > 0) done += got;
  }
}

void File::write(std::int64_t offset, const void* from, std::int64_t bytes) const {
  for (std::int64_t done = 0; done < bytes;) {
    const ssize_t put = pwrite(descriptor_, static_cast<const char*>(from) + done, bytes - done, offset + done);
    if (put < 0 && errno != EINTR) throw RunError("{}: cannot write it: {}", path_, std::strerror(errno));
    if (put > 0) done += put;
  }
}

void File::reserve(std::int64_t bytes) const {
  if (bytes > 0 && fallocate(descriptor_, 0, 0, bytes) != 0 && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)) {
    throw RunError("{}: cannot write it: {}", path_, std::strerror(errno));
  }
}

std::int64_t File::copy_from(const File& source, std::int64_t source_offset, std::int64_t offset,
                             std::int64_t bytes) const {
  off_t from = source_offset, to = offset;
  while (to < offset + bytes &&
         copy_file_range(source.descriptor_, &from, descriptor_, &to, offset + bytes - to, 0) > 0) {
  }
  return to - offset;
}

void File::start_sync(std::int64_t offset, std::int64_t bytes) const {
  sync_file_range(descriptor_, offset, bytes, SYNC_FILE_RANGE_WRITE);
}

void File::sync() const {
  // Some file systems cannot sync a folder, and say EINVAL.
  if (fsync(descriptor_) != 0 && errno != EINVAL) {
    throw RunError("{}: cannot write it: {}", path_, std::strerror(errno));
  }
}

}  // namespace meshwright
