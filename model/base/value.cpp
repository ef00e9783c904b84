#include "model/base/value.h"

#include <cmath>

#include "model/base/text.h"

namespace meshwright {

Value::Value() = default;
Value::Value(bool flag) : type_(Type::kBool), integer_(flag) {}
Value::Value(std::int64_t integer) : type_(Type::kInteger), integer_(integer), number_(static_cast<double>(integer)) {}
Value::Value(double number)
    : type_(Type::kNumber),
      integer_(std::abs(number) < 0x1p63 ? static_cast<std::int64_t>(number) : 0),
      number_(number) {}
Value::Value(std::string text) : type_(Type::kText), text_(std::move(text)) {}
Value::Value(std::string_view text) : Value(std::string(text)) {}
Value::Value(const char* text) : Value(std::string(text)) {}
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) { return *this = Value(other); }
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Value Value::list() {
  Value result;
  result.type_ = Type::kList;
  return result;
}

Value Value::map(std::initializer_list<std::pair<std::string_view, Value>> entries) {
  Value result;
  result.type_ = Type::kMap;
  for (const auto& [key, item] : entries) result.append(std::string(key), item);
  return result;
}

const Value* Value::find(std::string_view key) const {
  const Value* near = nullptr;
  for (std::size_t i = 0; i < keys_.size(); ++i) {
    if (keys_[i] == key) return &items_[i];
    if (near == nullptr && same_name(keys_[i], key)) near = &items_[i];
  }
  return near;
}

Value* Value::find(std::string_view key) { return const_cast<Value*>(std::as_const(*this).find(key)); }

const Value& Value::operator[](std::string_view key) const {
  static const Value kMissing;
  const Value* found = find(key);
  return found != nullptr ? *found : kMissing;
}

Value& Value::push(Value item) {
  type_ = Type::kList;
  return items_.emplace_back(std::move(item));
}

Value& Value::set(std::string_view key, Value item) {
  if (Value* found = find(key)) return *found = std::move(item);
  return append(std::string(key), std::move(item));
}

Value& Value::append(std::string key, Value item) {
  constexpr std::size_t kUsualKeys = 4;
  type_ = Type::kMap;
  keys_.reserve(kUsualKeys);
  items_.reserve(kUsualKeys);
  keys_.push_back(std::move(key));
  return items_.emplace_back(std::move(item));
}

void Value::erase(std::string_view key) {
  if (const Value* found = find(key)) {
    const auto index = found - items_.data();
    keys_.erase(keys_.begin() + index);
    items_.erase(items_.begin() + index);
  }
}

void Value::merge(const Value& overrides) {
  if (!is_map() || !overrides.is_map()) {
    *this = overrides;
    return;
  }
  // New keys are added last, so that each search is only of the old ones.
  std::vector<std::size_t> added;
  for (std::size_t i = 0; i < overrides.size(); ++i) {
    if (Value* found = find(overrides.keys_[i])) {
      found->merge(overrides.items_[i]);
    } else {
      added.push_back(i);
    }
  }
  for (const std::size_t i : added) append(overrides.keys_[i], overrides.items_[i]);
}

void Value::locate(std::shared_ptr<const Source> source, int line) {
  source_ = std::move(source);
  line_ = line;
}

bool Value::operator==(const Value& other) const {
  if (is_number() && other.is_number()) return number_ == other.number_ && integer_ == other.integer_;
  if (type_ != other.type_) return false;
  if (is_text()) return text_ == other.text_;
  return integer_ == other.integer_ && keys_ == other.keys_ && items_ == other.items_;
}

}  // namespace meshwright
