#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "model/base/error.h"
#include "model/base/value.h"

namespace meshwright {

/// Bad input at a known place, so that an editor can show the cause beside the field.
class FieldError : public InputError {
 public:
  FieldError(const std::string& file, int at_line, std::string dotted_key, std::string why);

  int line;
  std::string key;
  std::string cause;
};

/// A place in a user's document, which must outlive it. Every read checks the value, and throws a FieldError that
/// names the file, line, key and cause. A key that is missing or null is absent: `if (field)` tests for that, and
/// reading it fails as "missing".
class Field {
 public:
  explicit Field(const Value& root, std::string key = "");

  explicit operator bool() const { return !value_->is_null(); }
  const Value& value() const { return *value_; }
  const std::string& key() const { return key_; }

  /// Absent if this is absent; fails if this is anything but a map.
  Field operator[](std::string_view key) const;
  /// Fails on any other key, suggesting the nearest, and on a key given twice in different spellings.
  void allow_only(const std::vector<std::string>& keys) const;
  /// A list's items. Anything else counts as a list of one, and an absent field as an empty list.
  std::vector<Field> items() const;
  /// A map's values, in the order of value().keys().
  std::vector<Field> entries() const;

  std::string text() const;
  bool flag() const;
  /// Also takes whole numbers typed as 1e6, 16_384 or "128".
  std::int64_t integer(std::int64_t least = 0, std::int64_t most = std::numeric_limits<std::int64_t>::max()) const;
  double number(double least = 0, double most = std::numeric_limits<double>::max()) const;
  /// 0.1 or "10%".
  double fraction() const;
  std::int64_t bytes() const;
  double bytes_per_second() const;
  double seconds() const;
  /// The index of the name that was given.
  std::size_t choice(const std::vector<std::string>& names) const;
  /// Resolved against the folder of the file that the value stands in.
  std::string path() const;

  std::string text_or(std::string_view fallback) const { return *this ? text() : std::string(fallback); }
  bool flag_or(bool fallback) const { return *this ? flag() : fallback; }
  std::int64_t integer_or(std::int64_t fallback, std::int64_t least = 0,
                          std::int64_t most = std::numeric_limits<std::int64_t>::max()) const {
    return *this ? integer(least, most) : fallback;
  }
  double number_or(double fallback) const { return *this ? number() : fallback; }

  [[noreturn]] void fail(const std::string& cause) const;
  template <typename First, typename... Rest>
  [[noreturn]] void fail(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest) const {
    fail(fmt::format(format, std::forward<First>(first), std::forward<Rest>(rest)...));
  }

 private:
  Field child(const Value& value, std::string key) const;
  std::string dotted(std::string_view key) const;
  [[noreturn]] void expected(std::string_view what) const;

  const Value* value_;
  const Value* located_;  // the nearest value, this or an ancestor, that knows its source
  std::string key_;
};

}  // namespace meshwright
