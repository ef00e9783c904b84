#include "sim/profiler/json_stream.h"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "model/base/error.h"
#include "model/base/units.h"
#include "sim/profiler/limits.h"

namespace meshwright::profiler {
namespace {

// Small enough to stay in the processor's cache between reading and parsing.
constexpr std::size_t kWindowBytes = 512 << 10;

}  // namespace

ByteSource file_bytes(const std::string& path) {
  const std::shared_ptr<gzFile_s> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) throw InputError("{}: cannot read it: {}", path, std::strerror(errno));
  gzbuffer(file.get(), 64 << 10);
  return [file, path](char* into, std::size_t most) -> std::size_t {
    const int count = gzread(file.get(), into, static_cast<unsigned>(most));
    if (count > 0) return count;
    int status = Z_OK;
    gzerror(file.get(), &status);
    if (status == Z_ERRNO) throw InputError("{}: cannot read it: {}", path, std::strerror(errno));
    if (status == Z_BUF_ERROR) throw InputError("{}: the file is cut off: its gzip stream does not end", path);
    if (status != Z_OK) throw InputError("{}: its gzip stream is damaged", path);
    return 0;
  };
}

ByteSource text_bytes(std::string_view text) {
  return [text](char* into, std::size_t most) mutable {
    const std::size_t count = text.copy(into, most);
    text.remove_prefix(count);
    return count;
  };
}

JsonStream::JsonStream(ByteSource source, std::string name)
    : source_(std::move(source)),
      name_(std::move(name)),
      window_(kWindowBytes + 1),
      at_(window_.data()),
      end_(window_.data()) {
  refill();
  if (std::string_view(at_, end_).starts_with("\xEF\xBB\xBF")) at_ += 3;
}

bool JsonStream::refill() {
  const std::size_t kept = end_ - at_;
  window_offset_ = offset();
  std::memmove(window_.data(), at_, kept);
  at_ = window_.data();
  if (kept >= kEventBytes) fail(fmt::format("one event or key is past the limit of {}", format_bytes(kEventBytes)));
  if (window_offset_ > kFileBytes) fail(fmt::format("the trace is past the limit of {}", format_bytes(kFileBytes)));
  if (2 * kept > window_.size()) window_.resize(2 * window_.size());
  const std::size_t added = source_(window_.data() + kept, window_.size() - 1 - kept);
  window_[kept + added] = '\0';
  at_ = window_.data();
  end_ = at_ + kept + added;
  return added > 0;
}

std::string_view JsonStream::scalar() {
  const char* start = at_;
  while (*at_ > ' ' && *at_ != ',' && *at_ != '}' && *at_ != ']') ++at_;
  if (at_ == end_) throw WindowEnded();
  return {start, at_};
}

std::string_view JsonStream::nested() {
  const char* start = at_;
  for (std::int64_t depth = 0;;) {
    const char next = peek();
    if (next == '"') {
      string();
      continue;
    }
    ++at_;
    if (next == '{' || next == '[') ++depth;
    if ((next == '}' || next == ']') && --depth == 0) return {start, at_};
  }
}

bool JsonStream::is_escaped(const char* start, const char* quote) {
  const char* first = quote;
  while (first > start && first[-1] == '\\') --first;
  return (quote - first) % 2 == 1;
}

void JsonStream::finish() {
  do {
    at_ = std::find_if(at_, end_, [](unsigned char letter) { return letter > ' '; });
    if (at_ != end_) fail("more follows the end of the trace; give each trace a file of its own");
  } while (refill());
}

void JsonStream::fail(std::string_view cause) const { throw InputError("{}, byte {}: {}", name_, offset(), cause); }

void JsonStream::fail_cut_off() const {
  const std::int64_t length = offset() + (end_ - at_);
  if (length == 0) throw InputError("{}: the file is empty", name_);
  throw InputError("{}: the trace is cut off after {}; the profiler may not have finished writing it", name_,
                   format_count(length, "byte"));
}

void JsonStream::fail_expected(char wanted) const {
  const auto found = static_cast<unsigned char>(*at_);
  fail(fmt::format("not valid JSON: expected {}, found {}", wanted,
                   found > ' ' && found < 0x7F ? std::string(1, *at_) : fmt::format("the byte {:#04x}", found)));
}

}  // namespace meshwright::profiler
