#pragma once

#include <initializer_list>
#include <set>
#include <string>
#include <vector>

#include "model/base/field.h"

namespace meshwright::nn {

inline constexpr std::int64_t kMostWidth = 1 << 20;
inline constexpr std::int64_t kMostHeads = 1 << 12;
inline constexpr std::int64_t kMostExperts = 1 << 14;
inline constexpr std::int64_t kMostTokens = 1 << 28;
inline constexpr double kMostParameters = 1e15;

/// A Hugging Face config.json as a family reads it. It knows which keys were read.
class Config {
 public:
  using Spellings = std::initializer_list<std::string_view>;

  /// `typed` are those of the given keys that the user wrote in the job. `key` is the config's place in that.
  Config(Value given, Value defaults, std::vector<std::string> typed, std::string key);

  /// What is given, a null included, or else the family's default.
  Field operator[](std::string_view key) { return either({key}); }
  /// A spelling that was typed goes before one in the file. The default stands under the first.
  Field either(Spellings spellings);
  bool gives(std::string_view key) const { return given_.contains(key); }
  bool is_typed(std::string_view key) const;

  std::int64_t width(std::string_view key) { return (*this)[key].integer(1, kMostWidth); }
  std::int64_t heads(std::string_view key) { return (*this)[key].integer(1, kMostHeads); }
  /// These are 0 or false where the key is absent.
  std::int64_t count(std::string_view key, std::int64_t most = kMostTokens) {
    return (*this)[key].integer_or(0, 0, most);
  }
  double probability(std::string_view key);
  bool flag(std::string_view key) { return (*this)[key].flag_or(false); }

  /// The family's keys that change neither a shape nor a cost.
  void accept(Spellings keys);
  /// The key counts as read only if it has this value, which is the one that we model.
  void expect(std::string_view key, const Value& value);
  /// Takes a value that departs from the family's default, so that a saved config states it.
  void settle(std::string_view key, Value value) { settled_.set(key, std::move(value)); }
  void note(std::string text);

  /// The given keys that are not the family's, and that no other program is known to add.
  std::vector<std::string> unread() const;
  std::vector<std::string> known() const;
  /// With one for the main sizes that came from the defaults.
  std::vector<std::string> notes() const;
  Field whole() const { return Field(given_, key_); }
  Value settled() const;

 private:
  Value given_, defaults_, settled_ = Value::map();
  std::vector<std::string> typed_;
  std::string key_;
  std::set<std::string, std::less<>> read_, defaulted_;
  std::vector<std::string> notes_;
};

/// A name, in lower case.
std::string word_of(const Field& field, std::string_view fallback = "");

}  // namespace meshwright::nn
