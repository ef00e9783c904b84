#include "model/checkpoint/formats/zip.h"

#include <libdeflate.h>

#include <algorithm>

#include "model/checkpoint/folder.h"

namespace meshwright {
namespace {

using std::uint16_t;
using std::uint32_t;

// From PKWARE's APPNOTE.TXT.
constexpr uint32_t kLocalHeader = 0x04034b50, kDirectoryEntry = 0x02014b50, kEnd = 0x06054b50;
constexpr uint32_t kEnd64 = 0x06064b50, kEnd64Locator = 0x07064b50;
constexpr std::int64_t kLocalBytes = 30, kEntryBytes = 46, kEndBytes = 22, kEnd64Bytes = 56, kLocatorBytes = 20;
constexpr uint16_t kZip64Field = 1, kZip64Version = 45, kFirstDate = 0x21;
/// Stands for a number that is in the ZIP64 field.
constexpr uint32_t kWide = 0xffffffff;

constexpr std::int64_t kMostDirectoryBytes = 64 << 20;
constexpr std::int64_t kTailBytes = 1024;

void require(bool sound) {
  if (!sound) throw Malformed("has a damaged torch.save archive");
}

std::string_view zip64_field(std::string_view extra) {
  while (number_at<uint16_t>(extra, 0) != kZip64Field) {
    extra.remove_prefix(std::min<std::size_t>(extra.size(), 4 + number_at<uint16_t>(extra, 2)));
  }
  return extra.substr(std::min<std::size_t>(extra.size(), 4));
}

/// What a local header and a directory entry both say.
std::string common_fields(const std::string& name, std::int64_t bytes, uint32_t crc, const std::string& extra) {
  std::string fields;
  for (const int half : {int{kZip64Version}, 0, 0, 0, int{kFirstDate}}) append_number<uint16_t>(fields, half);
  append_number<uint32_t>(fields, crc);
  for (int twice = 0; twice < 2; ++twice) append_number<uint32_t>(fields, std::min<std::int64_t>(bytes, kWide));
  append_number<uint16_t>(fields, name.size());
  append_number<uint16_t>(fields, extra.size());
  return fields;
}

void append_headers(std::string& body, std::string& directory, const std::string& name, std::int64_t bytes,
                    uint32_t crc) {
  std::string extra;
  if (bytes >= kWide) {
    append_number<uint16_t>(extra, kZip64Field);
    append_number<uint16_t>(extra, 16);
    for (int twice = 0; twice < 2; ++twice) append_number<std::int64_t>(extra, bytes);
  }
  const std::string fields = common_fields(name, bytes, crc, extra);
  append_number<uint32_t>(directory, kDirectoryEntry);
  append_number<uint16_t>(directory, kZip64Version);
  directory += fields + std::string(10, '\0');  // no comment, disk or attributes
  append_number<uint32_t>(directory, body.size());
  directory += name + extra;
  append_number<uint32_t>(body, kLocalHeader);
  body += fields + name + extra;
}

std::string end_records(std::int64_t entries, Interval directory) {
  std::string end;
  append_number<uint32_t>(end, kEnd64);
  append_number<std::int64_t>(end, kEnd64Bytes - 12);
  for (int twice = 0; twice < 2; ++twice) append_number<uint16_t>(end, kZip64Version);
  for (const std::int64_t number : Shape{0, entries, entries, directory.size, directory.start}) {
    append_number<std::int64_t>(end, number);
  }
  for (const uint32_t word : {kEnd64Locator, 0U}) append_number<uint32_t>(end, word);
  append_number<std::int64_t>(end, directory.end());
  for (const uint32_t word : {1U, kEnd, 0U}) append_number<uint32_t>(end, word);
  for (int twice = 0; twice < 2; ++twice) append_number<uint16_t>(end, entries);
  append_number<uint32_t>(end, directory.size);
  append_number<uint32_t>(end, std::min<std::int64_t>(directory.start, kWide));
  append_number<uint16_t>(end, 0);
  return end;
}

}  // namespace

ZipArchive::ZipArchive(FileWindow& file, Interval range) : file_(&file), range_(range) {
  const Interval place = find_directory();
  require(place.size <= kMostDirectoryBytes);
  for (std::string_view rest = at(place.start, place.size); !rest.empty();) {
    require(std::ssize(rest) >= kEntryBytes && number_at<uint32_t>(rest, 0) == kDirectoryEntry);
    const std::size_t name_bytes = number_at<uint16_t>(rest, 28), extra_bytes = number_at<uint16_t>(rest, 30);
    const std::size_t all_bytes = kEntryBytes + name_bytes + extra_bytes + number_at<uint16_t>(rest, 32);
    require(all_bytes <= rest.size());
    const std::string_view name = rest.substr(kEntryBytes, name_bytes);
    std::size_t wide_numbers = 0;
    const auto number = [&](std::size_t position) -> std::int64_t {
      if (number_at<uint32_t>(rest, position) != kWide) return number_at<uint32_t>(rest, position);
      return number_at<std::int64_t>(zip64_field(rest.substr(kEntryBytes + name_bytes, extra_bytes)),
                                     8 * wide_numbers++);
    };
    const std::int64_t bytes = number(24), stored_bytes = number(20), header = number(42);
    const bool compressed = number_at<uint16_t>(rest, 10) != 0 || stored_bytes != bytes;
    entries_.emplace(name.substr(name.find('/') + 1), Entry{compressed, bytes, header, number_at<uint32_t>(rest, 16)});
    rest.remove_prefix(all_bytes);
  }
}

std::string_view ZipArchive::at(std::int64_t offset, std::int64_t bytes) const {
  require(offset >= 0 && bytes >= 0 && bytes <= range_.size - offset);
  return file_->at(range_.start + offset, bytes);
}

Interval ZipArchive::find_directory() const {
  // One read then serves the end records and the directory.
  const std::int64_t tail = std::min(range_.size, kTailBytes);
  at(range_.size - tail, tail);
  const std::string_view end = at(range_.size - kEndBytes, kEndBytes);
  require(number_at<uint32_t>(end, 0) == kEnd);
  const Interval narrow{number_at<uint32_t>(end, 16), number_at<uint32_t>(end, 12)};
  const std::string_view locator = at(range_.size - kEndBytes - kLocatorBytes, kLocatorBytes);
  if (number_at<uint32_t>(locator, 0) != kEnd64Locator) return narrow;
  const std::string_view wide = at(number_at<std::int64_t>(locator, 8), kEnd64Bytes);
  require(number_at<uint32_t>(wide, 0) == kEnd64);
  return {number_at<std::int64_t>(wide, 48), number_at<std::int64_t>(wide, 40)};
}

const ZipArchive::Entry& ZipArchive::entry(std::string_view name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw Malformed("has a torch.save archive without {}", name);
  return found->second;
}

Interval ZipArchive::extent(std::string_view name) const {
  const Entry* entry = &this->entry(name);
  if (entry->compressed) throw Malformed("has a compressed torch.save archive, which cannot be read by range");
  const std::string_view header = at(entry->header, kLocalBytes);
  require(number_at<uint32_t>(header, 0) == kLocalHeader);
  const std::int64_t start =
      entry->header + kLocalBytes + number_at<uint16_t>(header, 26) + number_at<uint16_t>(header, 28);
  require(entry->bytes >= 0 && entry->bytes <= range_.size - start);
  return {range_.start + start, entry->bytes};
}

Envelope zip_around(const std::vector<ZipEntry>& small, const std::string& name, std::int64_t bytes, uint32_t crc) {
  Envelope zip;
  for (const ZipEntry& entry : small) {
    const std::int64_t size = std::ssize(entry.data);
    append_headers(zip.before, zip.after, entry.name, size, update_crc(0, entry.data.data(), size));
    zip.before += entry.data;
  }
  append_headers(zip.before, zip.after, name, bytes, crc);
  zip.after += end_records(std::ssize(small) + 1, {std::ssize(zip.before) + bytes, std::ssize(zip.after)});
  return zip;
}

uint32_t update_crc(uint32_t crc, const void* data, std::int64_t bytes) { return libdeflate_crc32(crc, data, bytes); }

}  // namespace meshwright
