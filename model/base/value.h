#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace meshwright {

/// Where a document came from: its name for messages, and the folder that its paths are relative to.
struct Source {
  std::string name;
  std::string folder;
};

/// A JSON-like tree whose maps keep their order. It holds what users type, and the results that they get back.
/// Read users' values through Field, which checks them; the accessors here give a default for a wrong type.
class Value {
 public:
  enum class Type : std::uint8_t { kNull, kBool, kInteger, kNumber, kText, kList, kMap };

  Value();
  Value(bool flag);
  Value(std::int64_t integer);
  Value(double number);
  Value(std::string text);
  Value(std::string_view text);
  Value(const char* text);
  template <std::integral Integer>
  Value(Integer integer) : Value(static_cast<std::int64_t>(integer)) {}
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  static Value list();
  template <typename Range>
  static Value list(const Range& range) {
    Value result = list();
    for (const auto& item : range) result.push(item);
    return result;
  }
  static Value map(std::initializer_list<std::pair<std::string_view, Value>> entries = {});

  Type type() const { return type_; }
  bool is_null() const { return type_ == Type::kNull; }
  bool is_number() const { return type_ == Type::kInteger || type_ == Type::kNumber; }
  bool is_text() const { return type_ == Type::kText; }
  bool is_list() const { return type_ == Type::kList; }
  bool is_map() const { return type_ == Type::kMap; }

  bool flag() const { return integer_ != 0; }
  std::int64_t integer() const { return integer_; }
  double number() const { return number_; }
  /// For a number or flag that was parsed from YAML, the text as it was typed.
  const std::string& text() const { return text_; }

  /// A list's items, or a map's values in the order of keys().
  const std::vector<Value>& items() const { return items_; }
  const std::vector<std::string>& keys() const { return keys_; }
  std::size_t size() const { return items_.size(); }

  /// Lookup prefers the exact key, then one that is the same_name. It is linear: iterate over large maps.
  const Value* find(std::string_view key) const;
  Value* find(std::string_view key);
  bool contains(std::string_view key) const { return find(key) != nullptr; }
  /// Null if there is no such key.
  const Value& operator[](std::string_view key) const;

  /// These turn a null into a list or a map. `append` does not look for the key first.
  Value& push(Value item);
  Value& set(std::string_view key, Value item);
  Value& append(std::string key, Value item);
  void erase(std::string_view key);
  /// Lays `overrides` over this: maps merge key by key, and anything else replaces.
  void merge(const Value& overrides);

  const std::shared_ptr<const Source>& source() const { return source_; }
  /// From 1; 0 if unknown.
  int line() const { return line_; }
  void locate(std::shared_ptr<const Source> source, int line);
  void keep_spelling(std::string typed) { text_ = std::move(typed); }

  bool operator==(const Value& other) const;

 private:
  Type type_ = Type::kNull;
  int line_ = 0;
  std::int64_t integer_ = 0;
  double number_ = 0;
  std::string text_;
  std::vector<std::string> keys_;
  std::vector<Value> items_;
  std::shared_ptr<const Source> source_;
};

}  // namespace meshwright
