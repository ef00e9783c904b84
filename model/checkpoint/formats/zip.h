#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "model/checkpoint/formats/common.h"

namespace meshwright {

class FileWindow;

/// An uncompressed ZIP archive that takes up a range of a file, as `torch.save` writes. Its errors are Malformed.
class ZipArchive {
 public:
  ZipArchive(FileWindow& file, Interval range);

  /// Names leave out the archive's one top folder.
  bool contains(std::string_view name) const { return entries_.contains(name); }
  /// Where the entry's data lies in the file.
  Interval extent(std::string_view name) const;
  std::uint32_t crc(std::string_view name) const { return entry(name).crc; }

 private:
  struct Entry {
    bool compressed = false;
    std::int64_t bytes = 0;
    std::int64_t header = 0;
    std::uint32_t crc = 0;
  };

  std::string_view at(std::int64_t offset, std::int64_t bytes) const;
  Interval find_directory() const;
  const Entry& entry(std::string_view name) const;

  FileWindow* file_;
  Interval range_;
  std::map<std::string, Entry, std::less<>> entries_;
};

struct ZipEntry {
  std::string name;
  std::string data;
};

/// An archive of the small entries and, last, one of `bytes` bytes that the caller writes between the two halves.
Envelope zip_around(const std::vector<ZipEntry>& small, const std::string& name, std::int64_t bytes, std::uint32_t crc);

/// Continues a CRC-32, which starts from 0.
std::uint32_t update_crc(std::uint32_t crc, const void* data, std::int64_t bytes);

}  // namespace meshwright
