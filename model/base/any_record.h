#pragma once

#include <any>
#include <type_traits>
#include <utility>

#include "model/base/value.h"

namespace meshwright {

/// Holds a record (see record.h) of a type that only its kind of job knows, or nothing.
class AnyRecord {
 public:
  AnyRecord() = default;
  template <typename Struct>
    requires requires(Struct& record) { Struct::fields(record, 0); }
  AnyRecord(Struct record)
      : held_(std::move(record)),
        write_([](const std::any& held) { return to_value(*std::any_cast<Struct>(&held)); }) {}
  /// A record as it was saved, until someone who knows its type reads it.
  explicit AnyRecord(Value saved)
      : held_(std::move(saved)), write_([](const std::any& held) { return *std::any_cast<Value>(&held); }) {}

  bool empty() const { return write_ == nullptr; }
  /// Null if it is empty.
  Value value() const { return empty() ? Value() : write_(held_); }

  /// Null if it holds another type.
  template <typename Struct>
  const Struct* get_if() const {
    return std::any_cast<Struct>(&held_);
  }
  template <typename Struct>
  Struct* get_if() {
    return std::any_cast<Struct>(&held_);
  }
  /// Throws std::bad_any_cast if it holds another type.
  template <typename Struct>
  const Struct& get() const {
    return std::any_cast<const Struct&>(held_);
  }
  template <typename Struct>
  Struct& get() {
    return std::any_cast<Struct&>(held_);
  }

 private:
  std::any held_;
  Value (*write_)(const std::any&) = nullptr;
};

}  // namespace meshwright
