#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace meshwright::profiler {

/// Fills up to so many bytes and says how many; 0 at the end.
using ByteSource = std::function<std::size_t(char* into, std::size_t most)>;
/// A file, gzipped or not. Throws InputError if it cannot be opened, and later if it is damaged.
ByteSource file_bytes(const std::string& path);
/// The text must outlive it.
ByteSource text_bytes(std::string_view text);

/// Reads JSON of any size through a small window. No library's parser will do, since PyTorch's profiler has written
/// what they reject: bare quotes and control characters in names, `inf` and `nan`, and keys without a value.
class JsonStream {
 public:
  JsonStream(ByteSource source, std::string name);

  /// All reading happens inside this. `read` starts again if the window ends under it, so it changes nothing until it
  /// has read all that it needs. The views that it gets last until the next call.
  template <typename Read>
  auto piece(Read&& read) {
    while (true) {
      const char* start = at_;
      try {
        return read();
      } catch (const WindowEnded&) {
        at_ = start;
        if (!refill()) fail_cut_off();
      }
    }
  }

  char peek() {
    while (static_cast<unsigned char>(*at_ - 1) < ' ') ++at_;
    if (at_ == end_) throw WindowEnded();
    return *at_;
  }
  bool take(char wanted) { return peek() == wanted && (++at_, true); }
  void expect(char wanted) {
    if (!take(wanted)) fail_expected(wanted);
  }
  /// After a list's item or a map's entry: whether another follows.
  bool more(char closing) { return take(',') ? !take(closing) : (expect(closing), false); }
  std::string_view key() {
    const std::string_view text = string();
    expect(':');
    return text;
  }
  /// A string without its quotes and with its escapes, or the text of any other value.
  std::string_view value() {
    const char first = peek();
    return first == '"' ? string() : first == '{' || first == '[' ? nested() : scalar();
  }
  /// Calls `entry(key)`, which reads the value, for each entry of a map.
  template <typename Entry>
  void entries(Entry&& entry) {
    expect('{');
    for (bool any = !take('}'); any; any = more('}')) entry(key());
  }

  /// Outside `piece`: throws InputError unless only white space is left.
  void finish();
  std::int64_t offset() const { return window_offset_ + (at_ - window_.data()); }
  [[noreturn]] void fail(std::string_view cause) const;

 private:
  struct WindowEnded {};

  std::string_view string() {
    expect('"');
    const char* start = at_;
    while (true) {
      const auto* quote = static_cast<const char*>(std::memchr(at_, '"', end_ - at_));
      if (quote == nullptr) throw WindowEnded();
      at_ = quote + 1;
      if (quote[-1] == '\\' && is_escaped(start, quote)) continue;
      if (const char next = peek(); next == ':' || next == ',' || next == '}' || next == ']') return {start, quote};
    }
  }
  std::string_view scalar();
  std::string_view nested();
  static bool is_escaped(const char* start, const char* quote);
  bool refill();
  [[noreturn]] void fail_cut_off() const;
  [[noreturn]] void fail_expected(char wanted) const;

  ByteSource source_;
  std::string name_;
  std::vector<char> window_;  // a zero follows the bytes that it holds
  std::int64_t window_offset_ = 0;
  const char* at_;
  const char* end_;
};

}  // namespace meshwright::profiler
